/* --pid, --only-command and --cgroup. */
#pragma once

#include "common/control.h"

#define MAX_NAMESPACE_LEVELS 33

const volatile struct scope_settings scope SEC(".rodata.scope");
struct scope_state scope_state SEC(".data.scope");

/* A bit for each process id: a map of ids could fill up, and this cannot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PID_LIMIT / 64);
	__type(key, u32);
	__type(value, u64);
} family SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u32);
} cgroup SEC(".maps");

static __always_inline u32 current_tgid(void)
{
	return bpf_get_current_pid_tgid() >> 32;
}

/* The number of a `struct pid` in kflame's PID namespace, or 0 if it has none there. */
__noinline int kflame_number_in_namespace(u64 address)
{
	struct pid *pid = (void *)address;
	u32 deepest = BPF_CORE_READ(pid, level);
	void *numbers = &pid->numbers;

	for (u32 level = 0; level <= deepest && level < MAX_NAMESPACE_LEVELS; level++) {
		struct upid *number = numbers + level * bpf_core_type_size(struct upid);

		/* Or clang 19 merges the two bounds into a `!=`, whose end 6.1 cannot see. */
		barrier_var(level);
		if (BPF_CORE_READ(number, ns, ns.inum) == scope.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

/* The current thread's or process's id in kflame's PID namespace, or 0 if it lives outside. */
__noinline int kflame_visible(bool thread)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct task_struct *owner = thread ? task : BPF_CORE_READ(task, group_leader);

	return kflame_number_in_namespace((u64)BPF_CORE_READ(owner, thread_pid));
}

static __always_inline u32 visible_tgid(void)
{
	return scope.in_first_namespace ? current_tgid() : kflame_visible(false);
}

static __always_inline u32 visible_tid(void)
{
	return scope.in_first_namespace ? bpf_get_current_pid_tgid() : kflame_visible(true);
}

static __always_inline bool is_wanted_process(void)
{
	u32 tgid = current_tgid();

	if (likely(scope_state.tgid))
		return tgid == scope_state.tgid;
	if (visible_tgid() != scope.pid)
		return false;
	scope_state.tgid = tgid;
	return true;
}

static __always_inline u64 *family_word(u32 tgid)
{
	u32 index = tgid / 64;

	return bpf_map_lookup_elem(&family, &index);
}

static __always_inline bool in_family(u32 tgid)
{
	u64 *word = family_word(tgid);

	return word && (*word >> (tgid % 64) & 1);
}

static __always_inline void set_in_family(u32 tgid, bool member)
{
	u64 *word = family_word(tgid);

	if (!word)
		return;
	if (member)
		__sync_fetch_and_or(word, 1ULL << (tgid % 64));
	else
		__sync_fetch_and_and(word, ~(1ULL << (tgid % 64)));
}

/* Until its exec, the command's process still runs kflame's code. */
static __always_inline bool is_of_command(void)
{
	u32 tgid = current_tgid();

	if (in_family(tgid))
		return true;
	if (tgid != scope_state.command_tgid || !tgid ||
	    bpf_get_current_task_btf()->self_exec_id <=
		    scope_state.launcher_exec_id + scope.execs_before_command)
		return false;
	set_in_family(tgid, true);
	return true;
}

static __always_inline bool in_scope(void)
{
	if (!scope.narrows)
		return true;
	if (scope.pid && !is_wanted_process())
		return false;
	if (scope.only_command && !is_of_command())
		return false;
	return !scope.cgroup || bpf_current_task_under_cgroup(&cgroup, 0) == 1;
}

/*
 * On sched_wakeup_new, which unlike sched_process_fork cannot be preempted. Every new process sets
 * or clears its bit, so a reused id never inherits one.
 */
SEC("raw_tp")
int kflame_fork(u64 *args)
{
	struct task_struct *child = (void *)args[0];
	u32 tgid = BPF_CORE_READ(child, tgid);

	if (tgid != BPF_CORE_READ(child, pid))
		return 0;
	set_in_family(tgid, is_of_command());
	if (tgid == scope_state.command_tgid)
		scope_state.command_tgid = PID_LIMIT;
	if (!scope_state.command_tgid && READ_ONCE(control.counting) &&
	    visible_tgid() == scope.own_pid) {
		scope_state.launcher_exec_id = BPF_CORE_READ(child, self_exec_id);
		barrier();
		scope_state.command_tgid = tgid;
	}
	return 0;
}
