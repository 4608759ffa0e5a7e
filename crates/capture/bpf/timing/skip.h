/*
 * --every. A call that is passed over only notes where it lies on the stack, so that the hooked
 * calls beneath it are not taken for outermost ones.
 */
#pragma once

#include "timing/threads.h"

static __always_inline bool skips_calls(void)
{
	return timing.measure_below >> 32 == 0;
}

static __always_inline void begin_skipping(struct thread *thread, u64 stack_pointer, u32 hook,
					   u32 level)
{
	thread->calls[0].stack_pointer = stack_pointer;
	thread->calls[0].hook = hook;
	thread->calls[0].level = level;
	barrier();
	thread->skipped = true;
	barrier();
}

static __always_inline void end_skipping(u32 slot, struct thread *thread)
{
	thread->skipped = false;
	barrier();
	release_slot(slot);
}

/* Whether the call is passed over. `skip` decides that for an outermost one. */
__noinline int kflame_skip(u64 stack_pointer, u32 hook, u32 level, u32 skip)
{
	u64 task = bpf_get_current_task();
	int slot = find_slot(task);
	struct thread *thread;

	barrier_var(slot);
	if (slot != NO_SLOT) {
		thread = thread_at(slot);
		if (!thread || !thread->skipped)
			return false;
		if (!has_returned(thread->calls, stack_pointer, hook, level))
			return true;
		end_skipping(slot, thread);
	}
	if (!skip)
		return false;
	slot = claim_slot(task);
	barrier_var(slot);
	thread = thread_at(slot);
	if (!thread)
		return false;
	begin_skipping(thread, stack_pointer, hook, level);
	return true;
}

static __always_inline bool return_is_skipped(u32 slot, u64 stack_pointer, u32 hook)
{
	struct thread *thread = thread_at(slot);

	if (!thread || !thread->skipped)
		return false;
	if (thread->calls[0].stack_pointer == stack_pointer && thread->calls[0].hook == hook)
		end_skipping(slot, thread);
	return true;
}

/*
 * The variance of an estimate follows the square of each pick's sum. That is the squares of its
 * calls, which their histogram has, and twice the products of each call with those before it.
 */
__noinline int kflame_pair(u32 slot, u32 owner, u32 hook, u32 measure, u64 cost)
{
	struct thread *thread = thread_at(slot);
	u64 before, index = hook % PICK_SUMS * MEASURES + measure;

	barrier_var(index);
	if (!thread || !cost || index >= PICK_SUMS * MEASURES)
		return 0;
	barrier_var(index);
	before = thread->pick_sums[index];
	thread->pick_sums[index] = before + cost;
	if (!before)
		return 0;
	if ((before | cost) >> 32)
		return kflame_histogram(owner, LARGE_PRODUCTS + measure,
					(before >> LARGE_SHIFT) * (cost >> LARGE_SHIFT));
	return kflame_histogram(owner, PRODUCTS + measure, before * cost);
}
