/* Each task's open calls, and the charging of time and counters to the innermost one. */
#pragma once

#include "common/slots.h"
#include "common/state.h"
#include "timing/call_log.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, THREAD_SLOTS);
	__type(key, u32);
	__type(value, struct thread);
} threads SEC(".maps");

/* MAX_PERF_COUNTERS for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u32));
} perf_counters SEC(".maps");

static __always_inline struct thread *thread_at(u32 slot)
{
	return bpf_map_lookup_elem(&threads, &slot);
}

/* NULL for an index of -1. */
static __always_inline struct open_call *call_at(struct thread *thread, u64 index)
{
	barrier_var(index);
	if (index >= MAX_OPEN_CALLS)
		return NULL;
	barrier_var(index);
	return &thread->calls[index];
}

/* A frame further in than a new call's, or in a finished interrupt, has returned unseen. */
static __always_inline bool has_returned(struct open_call *call, u64 stack_pointer, u32 hook,
					 u32 level)
{
	if (call->level != level)
		return call->level > level;
	/* A tail call has its caller's stack pointer. */
	return call->stack_pointer < stack_pointer ||
	       (call->stack_pointer == stack_pointer && call->hook == hook);
}

/*
 * On a CPU that came online later, always the same error, so that nothing is charged there.
 * Some 6.12 kernels lack the newer bpf_perf_event_read_value.
 */
static __always_inline u64 read_perf_counter(u32 measure)
{
	u32 index = bpf_get_smp_processor_id() * MAX_PERF_COUNTERS + measure - FIRST_PERF_MEASURE;

	return bpf_perf_event_read(&perf_counters, index);
}

/* A task that was preempted inside a probe resumed later than the probe's own reading. */
static __always_inline u64 since(u64 now, u64 then)
{
	s64 delta = now - then;

	return delta & ~(delta >> 63);
}

/*
 * Charges all since charging resumed to the thread's node, but for the time of a trampoline.
 * resumed[MEASURE_WALL] becomes now.
 */
static __always_inline void pause(struct thread *thread, struct cpu_area *cpu,
				  struct node_stats *stats, u64 now, u64 trampoline_ns)
{
	u64 elapsed = since(now, thread->resumed[MEASURE_WALL]);

	thread->resumed[MEASURE_WALL] = now;
	trampoline_ns -= since(trampoline_ns, elapsed);
	elapsed -= trampoline_ns;
	__sync_fetch_and_add(&cpu->stats.trampoline_ns, trampoline_ns);
	for_each_measure(m)
	{
		u64 delta = elapsed;

		if (m != MEASURE_WALL && thread->asleep)
			continue;
		if (m >= FIRST_PERF_MEASURE)
			delta = since(read_perf_counter(m), thread->resumed[m]);
		thread->clock[m] += delta;
		if (stats)
			__sync_fetch_and_add(&stats->own[m], delta);
	}
}

__noinline int kflame_pause(struct thread *thread, u64 now, u64 trampoline_ns)
{
	struct cpu_area *cpu = this_cpu();

	if (thread && cpu && thread->depth)
		pause(thread, cpu, stats_for(thread, thread->node), now, trampoline_ns);
	else if (thread)
		thread->resumed[MEASURE_WALL] = now;
	return 0;
}

/* What lies between a pause and this is the probe's own cost, and is charged to no call. The CPU's
 * stats get it, unless that is NULL. */
static __always_inline void resume(struct thread *thread, struct cpu_area *cpu)
{
	u64 now;

	for_each_measure(m)
	{
		if (m >= FIRST_PERF_MEASURE)
			thread->resumed[m] = read_perf_counter(m);
	}
	now = bpf_ktime_get_ns();
	if (cpu)
		__sync_fetch_and_add(&cpu->stats.probe_ns,
				     since(now, thread->resumed[MEASURE_WALL]));
	thread->resumed[MEASURE_WALL] = now;
}

__noinline int kflame_resume(struct thread *thread)
{
	if (thread)
		resume(thread, this_cpu());
	return 0;
}
