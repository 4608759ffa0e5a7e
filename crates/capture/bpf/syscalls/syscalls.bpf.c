/* System calls: a record is begun at entry, and judged and sent at exit. */
#include "common/control.h"
#include "common/generated.h"
#include "common/ring.h"
#include "syscalls/memory.h"
#include "hooks/tracepoint.h"

#define MAX_ERRNO 4095

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct linux_binprm___calls {
	int argc;
	const char *filename;
	const char *interp;
	const char *fdpath;
};

#pragma clang attribute pop

const volatile struct syscall_settings settings SEC(".rodata.syscalls");
struct syscall_stats stats SEC(".data.stats");

struct {
	struct syscall_rule of[2 * SYSCALL_SLOTS];
} rules SEC(".data.rules");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2 * SYSCALL_SLOTS);
	__type(key, u32);
	__type(value, struct syscall_count);
} counts SEC(".maps");

static __always_inline struct syscall_rule *rule_of(u64 slot)
{
	barrier_var(slot);
	return &rules.of[slot & (2 * SYSCALL_SLOTS - 1)];
}

static __always_inline bool has_failed(struct syscall_record *record)
{
	return (u64)record->result >= (u64)-MAX_ERRNO;
}

static __always_inline void lose_untracked(u64 *cause)
{
	bump(*cause);
	bump(stats.lost);
}

/* Both an exit and the final sweep may want a call. Only one gets it. */
static __always_inline bool claim(struct call *call)
{
	return call && call->under_way && __sync_lock_test_and_set(&call->under_way, 0);
}

/* Counts the call if the filters pass it, and says whether they did. */
static __always_inline bool admit(struct call *call, enum syscall_outcome outcome)
{
	struct syscall_record *record = &call->record;
	struct syscall_count *count;
	u64 verdict;

	if (outcome != OUTCOME_RETURNED && settings.filter_needs_result)
		return false;
	if (settings.only_failed && !has_failed(record))
		return false;
	verdict = call->early_verdict ? call->early_verdict - 1 : generated_filter(record);
	if (verdict >> 1)
		__sync_fetch_and_add(&stats.failed_reads, verdict >> 1);
	if (!(verdict & 1))
		return false;
	record->outcome = outcome;
	record->duration_ns = 0;
	if (outcome != OUTCOME_NEVER_RETURNS)
		record->duration_ns = bpf_ktime_get_ns() - record->time_ns;
	count = bpf_map_lookup_elem(&counts, &record->slot);
	if (!count)
		return false;
	bump(count->calls);
	if (has_failed(record))
		bump(count->errors);
	__sync_fetch_and_add(&count->total_ns, record->duration_ns);
	return true;
}

static __always_inline void publish(struct task_struct___calls *task, struct call *call)
{
	u64 *comm = (u64 *)task->comm;
	u64 used = call->used;

	call->record.comm[0] = comm[0];
	call->record.comm[1] = comm[1];
	call->record.lost = stats.lost;
	barrier_var(used);
	if (used > sizeof(call->memory) ||
	    bpf_ringbuf_output(&records, &call->record, sizeof(call->record) + used,
			       wakeup_flags()))
		bump(stats.lost);
}

/* Turns socketcall(N, args) into the call that it makes, if its arguments can be read. */
__noinline int kflame_unwrap_socketcall(struct call *call)
{
	u64 which, count;
	u32 args[6] = {};
	u32 slot;

	if (!call)
		return 0;
	which = call->record.args[0];
	if (which - 1 >= SOCKETCALLS)
		return 0;
	slot = SYSCALL_SLOTS + SOCKETCALL_SLOT + which;
	count = rule_of(slot)->parameters;
	barrier_var(count);
	if (count > 6 || bpf_probe_read_user(args, count * 4, (void *)call->record.args[1]))
		return 0;
#pragma unroll
	for (u32 index = 0; index < 6; index++)
		call->record.args[index] = args[index];
	call->record.slot = slot;
	return 1;
}

static __always_inline void extend_ints(struct call *call, u32 ints)
{
#pragma unroll
	for (u32 index = 0; index < 6; index++)
		if (ints >> index & 1)
			call->record.args[index] = (s32)call->record.args[index];
}

/* COMMAND joins the scope during its exec, and that call belongs to it. */
static __always_inline bool starts_command(struct syscall_rule *rule)
{
	return scope.only_command && rule->flags & SYSCALL_EXECS &&
	       current_tgid() == scope_state.command_tgid;
}

ON_TRACEPOINT(enter)
{
	u32 number = args[1];
	struct syscall_rule *rule;
	struct call *call;
	struct task_struct___calls *task;
	bool compat;
	u32 slot;

	if (!control.counting)
		return 0;
	task = current_task();
	compat = IN_32_BIT_CALL(task);
	if (compat && !KNOWS_32_BIT_CALLS) {
		if (in_scope())
			bump(stats.foreign);
		return 0;
	}
	slot = at_most(number, UNKNOWN_SLOT) + (compat ? SYSCALL_SLOTS : 0);
	rule = rule_of(slot);
	if (!(rule->flags & (SYSCALL_SELECTED | SYSCALL_MULTIPLEXES)))
		return 0;
	if (!in_scope() && !starts_command(rule))
		return 0;
	call = call_of(task, CREATE_STORAGE);
	if (!call) {
		if (process_id(task) != scope.own_pid)
			lose_untracked(&stats.no_storage);
		return 0;
	}
	identify(task, call);
	if (call->role == ROLE_KFLAME ||
	    (call->role == ROLE_LAUNCHER && !(rule->flags & SYSCALL_EXECS)))
		return 0;
	/* The last call's exit was not seen. */
	if (claim(call))
		lose_untracked(&stats.unpaired);

	read_syscall_arguments((void *)bpf_task_pt_regs((void *)task), compat, call->record.args);
	call->record.number = number;
	call->record.slot = slot;
	if (rule->flags & SYSCALL_MULTIPLEXES && kflame_unwrap_socketcall(call))
		rule = rule_of(call->record.slot);
	if (!(rule->flags & (SYSCALL_SELECTED | SYSCALL_MULTIPLEXES)))
		return 0;
	call->record.filter = rule->filter;
	call->record.result = 0;
	if (rule->filter)
		extend_ints(call, rule->ints);
	call->early_verdict = 0;
	/* An exec that succeeds takes away the memory that its arguments point to. */
	if (rule->flags & SYSCALL_EXECS && !settings.filter_needs_result)
		call->early_verdict = generated_filter(&call->record) + 1;
	call->used = 0;
	call->at_exit = rule->at_exit;
	call->missing = rule->at_entry ? copy_memory(call, rule, rule->at_entry) : 0;
	call->record.time_ns = bpf_ktime_get_ns();
	if (!(rule->flags & SYSCALL_NEVER_RETURNS))
		call->under_way = 1;
	else if (admit(call, OUTCOME_NEVER_RETURNS) && !settings.only_counts)
		publish(task, call);
	return 0;
}

/* If an exit and the next entry were both missed. Only exec and sigreturn change the number. */
static __always_inline bool is_another_call(struct task_struct___calls *task, struct call *call)
{
	s32 number = SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs((void *)task));

	return number >= 0 && number != call->record.number &&
	       !(rule_of(call->record.slot)->flags & SYSCALL_EXECS);
}

/* A new task has no storage, so its return from clone is passed over. */
ON_TRACEPOINT(exit)
{
	struct task_struct___calls *task = current_task();
	struct call *call = call_of(task, 0);
	struct syscall_rule *rule;
	s64 result = args[1];
	u32 wanted;

	if (!claim(call))
		return 0;
	if (is_another_call(task, call)) {
		lose_untracked(&stats.unpaired);
		return 0;
	}
	/* The ABI is that of the entry: an exec may have changed the task's. */
	if (word_bytes(call) == 4)
		result = (u32)result >= (u32)-MAX_ERRNO ? (s64)(s32)result : (s64)(u32)result;
	call->record.result = result;
	/* An exec that failed has kept its memory, and brought in what could not be read at entry.
	 */
	if (has_failed(&call->record))
		call->early_verdict = 0;
	rule = rule_of(call->record.slot);
	if (rule->flags & SYSCALL_MULTIPLEXES && kflame_unwrap_socketcall(call)) {
		rule = rule_of(call->record.slot);
		call->record.filter = rule->filter;
		call->missing = rule->at_entry;
		call->at_exit = rule->at_exit;
	}
	if (!(rule->flags & SYSCALL_SELECTED))
		return 0;
	if (!admit(call, OUTCOME_RETURNED) || settings.only_counts)
		return 0;
	/* The call has by now brought in the pages that it read. */
	wanted = call->missing | (has_failed(&call->record) ? 0 : call->at_exit);
	if (wanted)
		copy_memory(call, rule, wanted);
	publish(task, call);
	return 0;
}

/* After an exec the old pointers mean nothing, but the kernel has its own copies of the strings. */
ON_TRACEPOINT(exec)
{
	struct linux_binprm___calls *binary = (void *)args[2];
	struct task_struct___calls *task = current_task();
	struct call *call = call_of(task, 0);
	struct memory_copy *path, *argv;
	const char *filename;
	u64 start, bytes;
	u32 facts[2];

	if (!call || !call->under_way || !call->missing)
		return 0;
	path = &rule_of(call->record.slot)->copies[0];
	argv = path + 1;
	filename = BPF_CORE_READ(binary, filename);
	/* A path from a descriptor has been rewritten to begin with /dev/fd. */
	if (call->missing & 1 && !BPF_CORE_READ(binary, fdpath))
		append(call, path->argument, PART_WHOLE, (u64)filename, path->bytes + 2,
		       KERNEL_STRING);
	if (call->missing & 2) {
		facts[0] = BPF_CORE_READ(binary, argc);
		facts[1] = BPF_CORE_READ(binary, interp) != filename;
		start = task->mm->arg_start;
		bytes = at_most(task->mm->arg_end - start, MAX_BLOB_BYTES);
		append(call, argv->argument, PART_NEW_COUNT, (u64)facts, sizeof(facts),
		       KERNEL_BYTES);
		kflame_copy_bytes(call, argv->argument, PART_NEW_ARGUMENTS, start, bytes);
	}
	call->missing = 0;
	return 0;
}

/* Runs for each task when tracing ends. The context's second word is the task. */
SEC("iter/task")
int kflame_sweep(u64 *context)
{
	struct task_struct___calls *task = (void *)context[1];
	struct call *call;

	if (!task)
		return 0;
	call = call_of(task, 0);
	if (!claim(call) || !(rule_of(call->record.slot)->flags & SYSCALL_SELECTED))
		return 0;
	if (settings.only_failed || settings.filter_needs_result)
		return 0;
	/* A filter may ask about the current task, which here is kflame. */
	if (call->record.filter) {
		bump(stats.unjudged);
		return 0;
	}
	if (admit(call, OUTCOME_UNFINISHED) && !settings.only_counts)
		publish(task, call);
	return 0;
}
