/* What the programs and user space exchange. The Rust definitions are generated from these. */
#pragma once

#include "kernel.h"

enum limit {
	MAX_FRAMES = 127,
	/* A power of two above MAX_FRAMES, so that a mask proves an index safe. */
	FRAME_SLOTS = 128,
	ROW_TEXT_BYTES = 248,
	/* Set in the id of a name that no map had room for. Such an id is used once. */
	SINGLE_USE_NAME = 1 << 30,
	/* The stack record stands for one hit, and no counter will follow. */
	NO_COUNTER = 0x7fffffff,
	LAYOUT_TABLE_BYTES = 1 << 20,
	MAX_EDGES = 1 << 12,
	MAX_RUN_CHECKS = 16,
	/* No frame is larger, and no read can then leap a stack's guard page. */
	MAX_FRAME_BYTES = 3840,
	/* Also a mask. */
	MAX_WINDOW_BYTES = 120,
	/* Added to every offset in the layout table, which saves extending its sign. */
	OFFSET_BIAS = 1 << 14,
	/* Stacks are aligned to at least this. */
	STACK_ALIGNMENT = 1 << 14,
	/* Room for the edges of a fork at the table's very end. The roots follow. */
	LAYOUT_ROOTS_OFFSET = LAYOUT_TABLE_BYTES + (3 + MAX_EDGES) * 16,
	LESSON_INTERRUPT_WORDS = 512,
	LESSON_TASK_WORDS = 1024,
	MAX_LABEL_BYTES = 64,
	TASK_NAME_BYTES = 16,
	/* In place of a hook's number, marks the stack that queued some work. */
	QUEUER_HOOK = 0x7fffffff,
	/* The origin of work whose queuer there was no room to record. */
	LOST_QUEUER = 1 << 28,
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

struct stack_settings {
	/* A hit is measured if 32 random bits are below this. */
	u64 measure_below;
	/* From one audit to the next is any of this many gaps, from 1 hit up. */
	u64 audit_gaps;
	u32 depth;
	u32 kernel_max_frames;
	u32 counters;
	u32 rows;
	u32 remember;
	u32 direct_loads;
	u32 frame_pointers;
	u32 hooks;
	/* The room for what --by or --show evaluates */
	u32 value_bytes;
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
	/* Only arm64 needs it. */
	u64 page_shift;
};

struct control {
	u32 counting;
	/* Moves whenever what was learned about addresses may no longer hold. */
	u32 generation;
	/* Of function_graph and of return probes. Not settings, so the load need not wait for them.
	 */
	u64 return_trampolines[2];
};

/* Written only when something new is seen, and kept off the cache line of `control`. */
struct supply {
	u64 next_name;
	u32 next_single_use_name;
	u32 next_counter;
	s64 lessons;
	/* Every event carries this count, which places a loss in the stream. */
	u64 lost_events;
	u64 next_user_stack;
	u64 next_object;
};

struct books {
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
	/* What was taken off timed calls, for kflame's programs and for the way into and out of
	 * them */
	u64 probe_ns;
	u64 trampoline_ns;
};

/* One stack on one CPU. */
struct counter {
	u64 hits;
	/* The low bits of: hits that only the unwinder knew, and the others at the last good audit.
	 */
	u32 unwound;
	u32 vouched;
	/* The generation in which the stack's layout passed its first audits. */
	u32 trusted;
	u16 passes;
	u16 refuted;
};

/* The start of each CPU's area. Its counters follow. */
struct cpu_area {
	u64 random;
	s64 hits_before_audit;
	struct books books;
	/* How many frames the probe itself put on the last stack, by hook_kind. */
	u8 probe_frames[8];
	/* The most that the unwinder has given */
	u64 most_frames;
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

/* An unwound stack beside its raw bytes, from which user space learns its layout. */
struct lesson {
	u64 anchor;
	u64 frame_register;
	u64 interrupt_start;
	u64 task_start;
	u32 interrupt_words;
	u32 task_words;
	u32 hook;
	u32 counter;
	u32 generation;
	u16 frames;
	u16 cut;
	/* frame[first..end] is what a later hit must show to be this stack. */
	u16 first;
	u16 end;
	u32 unused;
	/* A bit for each frame that is an interrupt's entry code. */
	u64 interrupt_entries[2];
	u64 frame[FRAME_SLOTS];
	u64 interrupt_stack[LESSON_INTERRUPT_WORDS];
	u64 task_stack[LESSON_TASK_WORDS];
};

/* What follows a run of checks. Offsets count from a base, at first the anchor. */
enum turn_op {
	/* Goes on with `run`, or gives up if that is 0. So does an entry of zeros. */
	TURN_JUMP,
	/* The walk is over: it has found the stack that `counter` counts. */
	TURN_COUNT,
	/* The same if the last slot is where whole stacks end, and otherwise a jump */
	TURN_END,
	/* A check has failed. A perfect hash finds the word at `link` among the edges that follow.
	 */
	TURN_FORK,
	/* The pointer at `link` becomes the base, before a jump. */
	TURN_LINK,
	/* The same, from an interrupt stack to the task's */
	TURN_SWITCH,
	/* TURN_LINK, with `link` counted from the base before this one */
	TURN_EARLIER_LINK,
	/* The frame pointer register becomes the base, before a jump. */
	TURN_REGISTER,
};

/*
 * A word of the stack. Where each read is a helper call, which costs as much as copying ten
 * words, a whole window is fetched and the next checks find their words in it.
 */
struct peek {
	/* Of the word, or of the window where there are windows. 0 ends a run. */
	u16 offset;
	u8 offset_in_window;
	/* 0 if the last window holds the word */
	u8 window_bytes;
};

/* A run is the checks along the first path that was learned, one after another in the table. */
struct check {
	u64 word;
	struct peek peek;
	/* Taken if the word differs, or the run ends here */
	u32 turn;
};

struct turn {
	u16 op;
	/* The last slot's offset; for TURN_END, less the place at which whole stacks end. */
	u16 slot;
	struct peek link;
	u32 run;
	u32 counter;
	u32 multiplier;
	u32 edge_mask;
};

struct edge {
	u64 word;
	u64 run;
};

struct layout_root {
	u32 run;
	u32 generation;
};
