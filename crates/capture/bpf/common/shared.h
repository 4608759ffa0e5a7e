/* What the programs and user space exchange. The Rust definitions are generated from these. */
#pragma once

#include "common/integers.h"

enum limit {
	MAX_FRAMES = 127,
	/* A power of two above MAX_FRAMES, so that a mask proves an index safe. */
	FRAME_SLOTS = 128,
	ROW_TEXT_BYTES = 248,
	/* Set in the id of a name that no map had room for. Such an id is used once. */
	SINGLE_USE_NAME = 1 << 30,
	/* The stack record stands for one hit, and no counter will follow. */
	NO_COUNTER = 0x7fffffff,
	/* In the table of known stacks */
	TABLE_STEPS = 1 << 16,
	TABLE_EDGES = 1 << 14,
	/* The steps that unrolled code takes in one go */
	RUN_STEPS = 16,
	/* The steps come first, with room for a run past the last. The edges and the roots follow.
	 */
	EDGES_OFFSET = (TABLE_STEPS + RUN_STEPS) * 16,
	ROOTS_OFFSET = EDGES_OFFSET + TABLE_EDGES * 16,
	/* The frame pointer and the return address */
	FRAME_RECORD_BYTES = 16,
	/* No frame is larger, and no read can then leap a stack's guard page. */
	MAX_FRAME_BYTES = 3840,
	/* Also a mask. */
	MAX_WINDOW_BYTES = 120,
	/* Stacks are aligned to at least this. */
	STACK_ALIGNMENT = 1 << 14,
	KEPT_DATA = 3,
	NAME_RULES = 64,
	MAX_LABEL_BYTES = 64,
	TASK_NAME_BYTES = 16,
	/* In place of a hook's number, marks a stack that queued some work, or woke a task. */
	QUEUER_HOOK = 0x7fffffff,
	/* The origin of work whose queuer there was no room to record. */
	LOST_QUEUER = 1 << 28,
	/* Otherwise it is the queuer's counter plus 1. Above that is how many queuers came before.
	 */
	LINKS_SHIFT = 20,
	/* And above that an enum deferral */
	DEFERRAL_SHIFT = 24,
	MAX_KEY_WORDS = 4,
	/* A task takes the first free slot of THREAD_PROBES from where it hashes. */
	THREAD_HASH_BITS = 11,
	THREAD_PROBES = 16,
	THREAD_SLOTS = (1 << THREAD_HASH_BITS) + THREAD_PROBES,
	PID_LIMIT = 1 << 22,
	SYSCALL_NUMBERS = 1024,
	/* As many words of arguments as fexit has */
	SAVED_ARGUMENTS = 12,
	/* One for each program that can be under way on a CPU: interrupted, or preempted. */
	WALKS_PER_CPU = 4,
};

/* Helper numbers that no kernel has. The loader replaces each such call. */
enum placeholder {
	PLACEHOLDER_FILTER = 0x6b660001,
	PLACEHOLDER_VALUES,
	PLACEHOLDER_OPERANDS,
	PLACEHOLDER_CONTEXT,
	PLACEHOLDER_PART,
	PLACEHOLDER_IS_INSIDE,
};

/* What expressions give a program to work with */
struct operands {
	u64 weight;
	u64 key[MAX_KEY_WORDS];
	/* A byte for each of those words, which is 0 if it could be read */
	u64 unreadable;
};

/* As `$context` numbers them */
enum context {
	CONTEXT_TASK,
	CONTEXT_SOFTIRQ,
	CONTEXT_IRQ,
	CONTEXT_UNKNOWN,
};

/* The ways to have the kernel run something later */
enum deferral {
	DEFERRAL_WORK,
	DEFERRAL_TIMER,
	DEFERRAL_HRTIMER,
	DEFERRAL_TASKLET,
};

/* What is summed for each stack. A run has only the first few that it needs. */
enum column {
	COLUMN_HITS,
	COLUMN_WEIGHT,
	/* The rest are about spans that have ended. */
	COLUMN_ENDED,
	COLUMN_WALL,
	COLUMN_LONGEST,
	COLUMN_BLAME,
};

struct histogram_key {
	/* The hook; or with --by the node or counter, which stands for the value too */
	u32 owner;
	u16 measure;
	u16 bucket;
};

struct bucket {
	struct histogram_key key;
	u64 count;
};

enum hook_kind {
	HOOK_FENTRY,
	HOOK_KPROBE,
	/* The entry of a kprobe session */
	HOOK_SESSION,
	HOOK_RETURN_KPROBE,
	HOOK_RAW_TRACEPOINT,
	/* A kprobe on the function that calls a tracepoint's probes */
	HOOK_ITERATOR,
	HOOK_TRACE_EVENT,
	HOOK_SAMPLE,
};

/* Why a hit is not in the result */
enum loss {
	LOSS_RING,
	/* The kernel's unwinder failed, or all the buffers for it were in use. */
	LOSS_UNWINDER,
	/* These three are about spans: no room for one, no counter for its stack, and no key. */
	LOSS_SPANS,
	LOSS_STACKS,
	LOSS_KEY,
	/* The rest are about timed calls. */
	LOSS_TREE,
	LOSS_DEPTH,
	LOSS_TASKS,
	LOSSES,
};

/* What user space knows of a hooked function */
struct hook_facts {
	/* Its code; no bytes if that is unknown, or may move */
	u64 start;
	u32 bytes;
	/* A function and the `.part` that was split off it share a number other than 0. */
	u16 family;
	u16 is_part;
};

/* For each system call's entry, and then for each exit */
struct syscall_hook {
	u32 hook;
	/* The cookie of the program that serves it, plus 1; or 0 */
	u32 server;
};

/* Whose hits count. Fixed before loading, so the verifier removes the tests that are off. */
struct scope_settings {
	u32 pid_namespace;
	u32 own_pid;
	u32 pid;
	u32 only_command;
	u32 execs_before_command;
	u32 cgroup;
	u32 in_first_namespace;
	/* Any of the three ways above, so that a run with none makes one test. */
	u32 narrows;
};

/* Process ids as the kernel's first namespace knows them; 0 until found. */
struct scope_state {
	u32 tgid;
	u32 command_tgid;
	/* The task's self_exec_id when kflame forked it */
	u64 launcher_exec_id;
};

/* How the programs read a stack */
enum loads {
	LOADS_BY_HELPER,
	/* From 6.2 on, by a cast of each address */
	LOADS_BY_CAST,
	/* In 7.3, at any offset from one cast to void */
	LOADS_UNTYPED,
};

struct kallsyms_settings {
	/* The first bytes of the names that are kept although they are not code */
	u32 kept_data[KEPT_DATA];
	/* Where these lie in struct kallsym_iter */
	u32 value, type, name, module_name, exported, show_value;
};

enum orc_format {
	ORC_FORMAT_NONE,
	/* Until 6.2 */
	ORC_FORMAT_WITH_END,
	/* From 6.4 on */
	ORC_FORMAT_WITH_SIGNAL,
	/* As in 7.3, where the registers have other numbers */
	ORC_FORMAT_RENUMBERED,
};

/* Each is 0 if the kernel lacks it, or hides it. */
struct kernel_symbols {
	u64 graph_trampoline;
	u64 return_probe_trampoline;
	u64 orc_ips;
	u64 orc_ips_end;
	u64 orc_entries;
	u64 modules;
	/* The start of a hash of the definitions that the ORC tables were made with */
	u64 orc_hash;
};

/*
 * Where members lie that unwinding reads, or 0 for those that the kernel lacks. CO-RE would search
 * all of BTF for each of their types, which takes a sixth of the time to start.
 */
struct kernel_layout {
	/* In a task: its newest return probe's llist_node. From there, the probe's members. */
	s32 return_probes;
	s32 probe_key;
	s32 probe_address;
	/* In a task: function_graph's shadow stack, and the index of its top */
	s32 shadow_stack;
	s32 shadow_index;
	/* The index counts so many bytes, from so many above the bottom. */
	s32 shadow_index_bytes;
	s32 shadow_index_start;
	/* From the key of a call on it to the return address */
	s32 shadow_address;
	/* From a module's list_head: the starts of its code, and its ORC tables */
	s32 module_text;
	s32 module_init_text;
	s32 module_orc_count;
	s32 module_orc_ips;
	s32 module_orc_entries;
	/* From such a start to its size */
	s32 text_size;
	/* In arm64's pt_regs */
	s32 frame_record;
	/* The BTF id of a struct of two words, to cast to */
	u32 two_words;
};

struct stack_settings {
	/* A hit is measured if 32 random bits are below this. */
	u64 measure_below;
	/* From one audit to the next is any of this many gaps, from 1 hit up. */
	u64 audit_gaps;
	u32 depth;
	u32 kernel_max_frames;
	u32 counters;
	/* Each hit has a weight. */
	u32 weighs;
	u32 buckets;
	u32 rows;
	/* Stacks are walked by the kernel's tables or frame records, and known ones remembered. */
	u32 walks;
	u32 remember;
	/* An enum loads */
	u32 loads;
	u32 frame_pointers;
	u32 hooks;
	/* The room for what --by or --show evaluates */
	u32 value_bytes;
	/* The generated code for values works only at a return, and so is not for stacks. */
	u32 values_at_return;
	/* Return kprobes need the arguments that an entry kprobe has saved. */
	u32 saves_arguments;
	u32 places_losses;
	u32 through_work;
	/* 0 without --user */
	u32 user_depth;
	/* Either of the two above, so that a run with neither makes one test. */
	u32 has_origins;
	/* Other tasks can run on the CPU in the middle of a program. */
	u32 preemptible;
	u32 has_preempt_kfuncs;
	/* From 6.19 on, an x86 function jumps to a trampoline that also hooks its return. */
	u32 jumps_to_trampolines;
	/* Some hook has a family. */
	u32 has_parts;
	/* Each event wakes the reader. */
	u64 urgent;
	/* Only arm64 needs these two. The bits are set in every address of kernel code. */
	u64 page_shift;
	u64 signature_bits;
	/* What function_graph and return probes put in place of a return address, or 0 */
	u64 graph_trampoline;
	u64 return_probe_trampoline;
	/* The ORC tables of the kernel proper, and the head of the list of modules or 0 */
	u64 orc_ips;
	u64 orc_entries;
	u64 modules;
	u32 orc_entry_count;
	u32 orc_format;
	struct kernel_layout layout;
};

struct control {
	u32 counting;
	/* Moves whenever what was learned about addresses may no longer hold. */
	u32 generation;
	/* An audit has failed. */
	u64 distrusts_walker;
};

/* Written only when something new is seen, and kept off the cache line of `control`. */
struct serials {
	u64 next_name;
	u32 next_single_use_name;
	u32 next_counter;
	/* In the table of known stacks, less the first, which stays zeros */
	u64 steps_used;
	/* Every event carries this count, which places a loss in the stream. */
	u64 lost_events;
	u64 next_user_stack;
	u64 next_object;
};

struct stats {
	u64 hits;
	u64 lost[LOSSES];
	u64 skipped;
	/* Hits inside kflame's own work. They are reported as missed, and not as hits. */
	u64 reentered;
	/* Returns whose arguments were not saved, which are missed as well */
	u64 unmatched_returns;
	/* Calls for which no return slot was free, which are missed and not hits either */
	u64 unarmed;
	/* Calls too deep for function_graph's shadow stack, which are missed as well */
	u64 too_deep;
	u64 failed_reads;
	u64 unwound;
	u64 audited;
	u64 audit_mismatches;
	/* Queueings of work whose stack was not recorded */
	u64 lost_queuers;
	/* Hits whose weight counts as 0 */
	u64 negative_weights;
	/* Ends of spans that were not open, and beginnings of spans that were */
	u64 unmatched_ends;
	u64 begun_twice;
	/* Calls that the kernel counts as missed, but that a spare program has seen */
	u64 rescued;
	/* What was taken off timed calls, for kflame's programs and for the way into and out of
	 * them */
	u64 probe_ns;
	u64 trampoline_ns;
};

/* The start of each CPU's area. Its columns follow, each with a word for each stack. */
struct cpu_area {
	u64 random;
	s64 hits_before_audit;
	u64 audit_gaps;
	struct stats stats;
	/* How many frames the probe itself put on the last stack, by hook_kind. */
	u8 probe_frames[8];
	/* The most that the unwinder has given */
	u64 most_frames;
	/* A bit for each spare program that has yet to run for the last call in an interrupt */
	u64 awaited_spares;
};

enum frame_class {
	FRAME_PLAIN,
	/* The hooked address at a function's start */
	FRAME_ENTRY,
	/* The assembly code that an interrupt or exception enters by */
	FRAME_INTERRUPT,
	/* What a task calls to give way, on turning preemption back on */
	FRAME_PREEMPTION,
	/* What lies above a program or beneath it, but has other uses too */
	FRAME_GLUE,
	/* What a hook runs around its handler */
	FRAME_GUARD,
	/* These come and go without notice, so their addresses prove nothing. */
	FRAME_TRANSIENT,
	FRAME_PROGRAM = FRAME_TRANSIENT,
	FRAME_OWN_PROGRAM,
	FRAME_TRAMPOLINE,
	FRAME_UNNAMED,
};

/* The names whose first bytes are `start` under `mask` have this class. Zeros end the list. */
struct name_rule {
	u64 start[2];
	u64 mask[2];
	u64 class;
};

struct name_rules {
	struct name_rule rule[NAME_RULES];
};

/* One frame, as the kernel prints it: `name+0x25/0x80 [module]`. */
struct row {
	u64 address;
	u8 text[ROW_TEXT_BYTES];
};

enum record_kind {
	RECORD_NAME,
	RECORD_STACK,
	RECORD_ROWS,
	RECORD_EVENT,
	RECORD_NODE,
	RECORD_TIMELINE,
	RECORD_OBJECT,
	RECORD_USER_STACK,
	RECORD_CALL_LOG,
	RECORD_FAILURE,
};

struct name_record {
	u32 kind;
	u32 id;
	struct row row;
};

/* Followed by the values, then at least `frames` name ids or rows, innermost first. */
struct stack_header {
	u32 kind;
	u32 counter;
	/* What lies outside it: a user stack's number, a queuer's origin, or 0 */
	u32 origin;
	u32 unused;
	/* Of the hit, if the record stands for one */
	u64 weight;
	/* From here on it is the start of a stack_key. */
	u32 hook;
	u16 frames;
	u16 cut;
};

/* Followed by what follows a stack's header. */
struct event_header {
	struct stack_header stack;
	u64 time_ns;
	u64 lost_before;
	u32 cpu;
	u32 pid;
	u32 tid;
	u32 unused;
	u8 comm[16];
};
