/* Gives each task that is inside hooked functions a slot, the index of its state in an array. */
#pragma once

#include "common/arch.h"
#include "common/shared.h"

#define NO_SLOT -1

/* Apart from the threads, so that a search touches two cache lines. */
u64 slot_owners[THREAD_SLOTS] SEC(".data.owners");
/* Some task that hashes to this slot has had to take a later one. */
bool has_overflowed[1 << THREAD_HASH_BITS] SEC(".data.overflows");

static __always_inline u64 first_slot(u64 task)
{
	return task * 0x9e3779b97f4a7c15ULL >> (64 - THREAD_HASH_BITS);
}

static __always_inline int find_slot(u64 task)
{
	u64 first = first_slot(task);
	u64 *owners = slot_owners + first;

	if (likely(owners[0] == task))
		return first;
	if (likely(!has_overflowed[first]))
		return NO_SLOT;
#pragma unroll
	for (int i = 1; i < THREAD_PROBES; i++)
		if (owners[i] == task)
			return first + i;
	return NO_SLOT;
}

static __always_inline int claim_slot(u64 task)
{
	u64 first = first_slot(task);
	u64 *owners = slot_owners + first;

	if (likely(!__sync_val_compare_and_swap(&owners[0], 0, task)))
		return first;
	WRITE_ONCE(has_overflowed[first], true);
	for (int i = 1; i < THREAD_PROBES; i++)
		if (!READ_ONCE(owners[i]) && !__sync_val_compare_and_swap(&owners[i], 0, task))
			return first + i;
	return NO_SLOT;
}

static __always_inline void release_slot(u64 slot)
{
	barrier_var(slot);
	if (slot < THREAD_SLOTS)
		STORE_LAST(slot_owners[slot], 0);
}
