/* --pid, --only-command and --cgroup. */
#pragma once

#include "shared.h"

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

static __always_inline bool in_scope(void)
{
	if (!scope.narrows)
		return true;
	if (scope.pid && !is_wanted_process())
		return false;
	if (scope.only_command && !in_family(current_tgid()))
		return false;
	return !scope.cgroup || bpf_current_task_under_cgroup(&cgroup, 0) == 1;
}

/* Every new process sets or clears its bit, so a reused id never inherits one. */
SEC("raw_tp/sched_process_fork")
int kflame_fork(u64 *args)
{
	struct task_struct *child = (void *)args[1];
	u32 tgid = BPF_CORE_READ(child, tgid);

	if (tgid != BPF_CORE_READ(child, pid))
		return 0;
	set_in_family(tgid, in_family(current_tgid()));
	if (!scope_state.command_tgid && visible_tgid() == scope.own_pid)
		scope_state.command_tgid = tgid;
	return 0;
}

/* Until its exec, the command's process still runs kflame's code. */
SEC("raw_tp/sched_process_exec")
int kflame_exec(u64 *args)
{
	u32 tgid = current_tgid();

	if (tgid == scope_state.command_tgid)
		set_in_family(tgid, true);
	return 0;
}
