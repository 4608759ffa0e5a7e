/* The open calls of a thread: pushes each at its entry, and charges it at its return. */
#pragma once

#include "timing/calibration.h"
#include "timing/skip.h"
#include "timing/timeline.h"

#define TASK_DEAD 0x80

/* What kflame_open returns: a slot, perhaps with this flag, or a negative reason. */
#define IS_ROOT (1 << 16)
#define SLOT_MASK (IS_ROOT - 1)
#define THREAD_BUSY -2
#define PASSED_OVER -3
/* What kflame_push returns in place of an enum loss */
#define PUSHED LOSSES

static __always_inline void pop_to(struct thread *thread, u32 depth)
{
	struct open_call *innermost = call_at(thread, (u64)depth - 1);

	thread->depth = depth;
	thread->node = innermost ? innermost->node : NO_NODE;
}

/* Ends the calls from `depth` on without a result. */
__noinline int kflame_abandon(u32 slot, u32 depth)
{
	struct thread *thread = thread_at(slot);

	if (!thread)
		return 0;
	for (u32 i = 0; timing.timelines && i < MAX_OPEN_CALLS && depth + i < thread->depth; i++)
		mark(slot, thread, MARK_END, 0);
	pop_to(thread, depth);
	return 0;
}

static __always_inline void drop_returned(u32 slot, struct thread *thread, u64 stack_pointer,
					  u32 hook, u32 level)
{
	u32 depth = thread->depth;

	for (u32 i = 0; i < MAX_OPEN_CALLS; i++) {
		struct open_call *call = call_at(thread, (u64)depth - 1);

		if (!call || !has_returned(call, stack_pointer, hook, level))
			break;
		depth--;
	}
	if (depth != thread->depth) {
		/* Nobody knows how much of the time since then was theirs. */
		thread->resumed[MEASURE_WALL] = bpf_ktime_get_ns();
		kflame_abandon(slot, depth);
		kflame_resume(thread);
	}
}

static __always_inline void fall_asleep(u32 slot, struct thread *thread, u32 node)
{
	thread->node = node;
	thread->asleep = true;
	thread->sleep_depth = 0;
	mark(slot, thread, MARK_SLEEP, 0);
}

__noinline int kflame_wake(u32 slot, u64 now)
{
	struct thread *thread = thread_at(slot);

	if (!thread)
		return 0;
	kflame_pause(thread, now, 0);
	mark(slot, thread, MARK_END, 0);
	thread->asleep = false;
	return kflame_abandon(slot, thread->depth);
}

/* Makes room for a call on the current task, which stays busy until kflame_push. */
__noinline int kflame_open(u64 stack_pointer, u32 hook, u32 level, u32 skip)
{
	u64 task = bpf_get_current_task(), now = 0;
	int slot = find_slot(task);
	bool is_new = slot == NO_SLOT;
	struct open_call *caller;
	struct thread *thread;

	if (is_new)
		slot = claim_slot(task);
	barrier_var(slot);
	thread = thread_at(slot);
	if (!thread)
		return NO_SLOT;
	/* An empty slot is being taken or given up by the program that this one interrupted. */
	if (!is_new && (thread->busy || !thread->depth))
		return THREAD_BUSY;
	thread->busy = true;
	barrier();
	/* What comes before an outermost call is part of no time, and needs no reading. */
	if (!is_new || timing.timelines)
		now = bpf_ktime_get_ns();
	/* After sched_switch, a task still runs the rest of its context switch. */
	if (!is_new && thread->asleep) {
		thread->sleep_depth = thread->depth;
		thread->sleep_node = thread->node;
		kflame_wake(slot, now);
	}
	if (!is_new)
		drop_returned(slot, thread, stack_pointer, hook, level);
	if (!thread->depth) {
		if (skips_calls() && skip) {
			begin_skipping(thread, stack_pointer, hook, level);
			thread->busy = false;
			return PASSED_OVER;
		}
		if (skips_calls() && timing.histograms)
			__builtin_memset(thread->pick_sums, 0, sizeof(thread->pick_sums));
		thread->asleep = false;
		thread->sleep_depth = 0;
		thread->waker = 0;
		thread->slot = slot;
		restart_timeline(slot);
		restart_log(slot);
		thread->resumed[MEASURE_WALL] = now;
		return slot | IS_ROOT;
	}
	kflame_pause(thread, now, calibration.outer_ns);
	caller = call_at(thread, (u64)thread->depth - 1);
	return caller && caller->level == level ? slot : slot | IS_ROOT;
}

static __always_inline void let_go(u32 slot, struct thread *thread, bool is_within_call)
{
	if (thread->depth)
		resume(thread, is_within_call ? this_cpu() : NULL);
	barrier();
	thread->busy = false;
	barrier();
	if (!READ_ONCE(thread->depth))
		release_slot(slot);
}

/* Returns PUSHED, or why the call has no node. A root whose `stack` is RING_FULL gets none. */
__noinline int kflame_push(u32 opened, u64 stack_pointer, u32 hook, u32 level, u32 stack)
{
	u32 slot = opened & SLOT_MASK, node = NO_NODE, parent;
	struct thread *thread = thread_at(slot);
	bool is_root = opened & IS_ROOT;
	struct call_log *log;
	struct node_stats *stats;
	struct open_call *call;

	if (!thread)
		return LOSS_TASKS;
	call = call_at(thread, thread->depth);
	if (!call) {
		let_go(slot, thread, true);
		return LOSS_DEPTH;
	}
	parent = is_root ? NO_NODE : thread->node;
	if (is_root ? stack != RING_FULL : parent != NO_NODE)
		node = node_of(is_root ? NODE_ROOT : NODE_CALL, parent, hook, stack);
	stats = stats_for(thread, node);
	if (stats)
		bump(stats->calls);
	if (stats && (log = log_at(slot)))
		log->calls++;
	for_each_measure(m) call->clock_at_entry[m] = thread->clock[m];
	mark(slot, thread, MARK_ENTER, hook);
	call->stack_pointer = stack_pointer;
	call->node = thread->node = node;
	call->hook = hook;
	call->level = level;
	call->is_root = is_root;
	thread->depth++;
	let_go(slot, thread, thread->depth > 1);
	if (node != NO_NODE)
		return PUSHED;
	return READ_ONCE(next_node) >= timing.nodes ? LOSS_TREE : LOSS_RING;
}

static __always_inline void finish(u32 slot, struct thread *thread, struct open_call *call,
				   struct node_stats *stats, bool matches)
{
	u64 wall_ns;

	wall_ns = thread->clock[MEASURE_WALL] - call->clock_at_entry[MEASURE_WALL];
	for_each_measure(m)
	{
		u64 cost = thread->clock[m] - call->clock_at_entry[m];

		__sync_fetch_and_add(&stats->sum[m], cost);
		stats->max[m] += since(cost, stats->max[m]);
		if (timing.histograms >> m & 1) {
			u32 owner = timing.histograms_by_node ? call->node : call->hook;

			kflame_histogram(owner, m, cost);
			if (skips_calls())
				kflame_pair(slot, owner, call->hook, m, cost);
		}
	}
	if (timing.awaits_results)
		log_as_finished(stats);
	if (call->is_root) {
		note_if_slow(slot, matches ? wall_ns : 0);
		/* An interrupt's calls are no part of the call that it broke into. */
		for_each_measure(m) thread->clock[m] = call->clock_at_entry[m];
	}
	if (timing.timelines && call == thread->calls)
		kflame_send_timeline(slot);
}

/* The index of the open call, or -1. Calls above it have returned unseen. */
__noinline int kflame_find_call(struct thread *thread, u64 stack_pointer, u32 hook)
{
	u64 index = thread ? thread->depth : 0;

	for (u32 i = 0; thread && i < MAX_OPEN_CALLS; i++) {
		struct open_call *call = call_at(thread, --index);

		if (!call)
			break;
		if (call->stack_pointer == stack_pointer && call->hook == hook)
			return index;
	}
	return -1;
}

/* A return with no open call is that of one which was filtered out, or under way at the start. */
__noinline int kflame_close(u32 slot, u64 stack_pointer, u32 hook, struct result *result)
{
	u64 now = timing.awaits_results && result ? result->time_ns : bpf_ktime_get_ns(), index;
	struct thread *thread = thread_at(slot);
	struct cpu_area *cpu = this_cpu();
	struct node_stats *stats;
	struct open_call *call;

	if (!thread || !cpu || thread->busy)
		return 0;
	index = (u64)thread->depth - 1;
	call = call_at(thread, index);
	if (unlikely(!call || call->stack_pointer != stack_pointer || call->hook != hook)) {
		index = kflame_find_call(thread, stack_pointer, hook);
		call = call_at(thread, index);
		if (!call)
			return 0;
	}
	thread->busy = true;
	barrier();
	stats = stats_for(thread, thread->node);
	pause(thread, cpu, stats, now, calibration.inner_ns);
	if (unlikely(call->node != thread->node))
		stats = stats_for(thread, call->node);
	if (stats)
		finish(slot, thread, call, stats,
		       !timing.awaits_results || (result && result->verdict & 1));
	if (timing.awaits_results && call->is_root)
		kflame_settle(slot, call->node, hook, !index, result);
	if (timing.timelines)
		kflame_abandon(slot, index);
	else
		pop_to(thread, index);
	if (index && index == thread->sleep_depth)
		fall_asleep(slot, thread, thread->sleep_node);
	let_go(slot, thread, true);
	return 0;
}
