/*
 * Charges the waits for a lock to its holders. A holder is seen when it unlocks with sleepers
 * waiting, or when the tick interrupts it. It then gets all the waiting that nobody has got yet.
 */
#pragma once

#include "common/state.h"
#include "span/table.h"

/* The flags of contention_begin */
#define LCB_F_SPIN 1
#define LCB_F_READ 2
#define LCB_F_WRITE 4
#define LCB_F_RT 8
#define LCB_F_MUTEX 32

#define WAITER_BITS 16
#define OWNER_FLAGS 7ULL
#define RWSEM_READER_OWNED 1

struct contended_lock {
	/*
	 * By the time t, all waiting adds up to waiters * t + base. The waiters are the low bits
	 * and the base is the rest, so that one atomic addition changes both.
	 */
	u64 waiting;
	/* That sum when it was last charged, in the same bits as the base */
	u64 charged;
	u64 flags;
	/* When a holder was last seen, and the counter of its stack */
	u64 seen_ns;
	u64 holder;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, u64);
	__type(value, struct contended_lock);
} contended_locks SEC(".maps");

/* By task, the lock that it was last known to keep others waiting for */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, u64);
	__type(value, u64);
} held_locks SEC(".maps");

/* Negative for a kind of lock that has no owner. */
static __always_inline s64 owner_offset(u64 flags)
{
	if (flags & LCB_F_MUTEX)
		return spans.mutex_owner;
	if (flags == LCB_F_RT)
		return spans.rtmutex_owner;
	return flags == LCB_F_READ || flags == LCB_F_WRITE ? spans.rwsem_owner : -1;
}

static __always_inline u64 owner_of(u64 lock, u64 flags)
{
	u64 word = word_at(lock + owner_offset(flags));

	return flags & (LCB_F_READ | LCB_F_WRITE) && word & RWSEM_READER_OWNED
		       ? 0
		       : word & ~OWNER_FLAGS;
}

static __always_inline u64 waiters_for(const struct contended_lock *contended)
{
	return READ_ONCE(contended->waiting) % (1 << WAITER_BITS);
}

static __always_inline void charge(struct contended_lock *contended, u32 id, u64 now)
{
	u64 waiting = READ_ONCE(contended->waiting), waiters = waiting % (1 << WAITER_BITS);
	u64 sum = waiting - waiters + (waiters * now << WAITER_BITS);
	u64 charged = READ_ONCE(contended->charged), *counter;
	s64 rest = (s64)(sum - charged) >> WAITER_BITS;
	struct cpu_area *cpu = this_cpu();

	counter = cpu ? counter_of(cpu, id) : NULL;
	/* What another CPU is just charging is left to it. */
	if (counter && rest > 0 &&
	    __sync_val_compare_and_swap(&contended->charged, charged, sum) == charged)
		__sync_fetch_and_add(column_of(counter, COLUMN_BLAME), rest);
}

__noinline int kflame_start_waiting(u64 lock, u64 flags, u64 now)
{
	struct contended_lock *contended, unknown = {.flags = flags};
	u64 owner;

	if (owner_offset(flags) < 0)
		return 0;
	bpf_map_update_elem(&contended_locks, &lock, &unknown, BPF_NOEXIST);
	contended = bpf_map_lookup_elem(&contended_locks, &lock);
	if (!contended)
		return 0;
	contended->flags = flags;
	__sync_fetch_and_add(&contended->waiting, 1 - (now << WAITER_BITS));
	owner = owner_of(lock, flags);
	if (owner)
		bpf_map_update_elem(&held_locks, &owner, &lock, BPF_ANY);
	return 0;
}

/* If no holder was seen during the wait, its time stays with the waiter's own counter. */
__noinline int kflame_stop_waiting(u64 lock, u64 flags, u64 start_ns, u64 now, u32 waiter)
{
	struct contended_lock *contended =
		owner_offset(flags) < 0 ? NULL : bpf_map_lookup_elem(&contended_locks, &lock);
	u64 task = bpf_get_current_task();

	if (!contended || !waiters_for(contended))
		return 0;
	__sync_fetch_and_add(&contended->waiting, (now << WAITER_BITS) - 1);
	charge(contended, contended->seen_ns >= start_ns ? contended->holder : waiter, now);
	if (waiters_for(contended))
		bpf_map_update_elem(&held_locks, &task, &lock, BPF_ANY);
	return 0;
}

/* The lock that the current task holds while others wait for it, or 0. */
__noinline u64 kflame_held_lock(void)
{
	u64 task = bpf_get_current_task(), *held = bpf_map_lookup_elem(&held_locks, &task), lock;
	struct contended_lock *contended;

	if (!held)
		return 0;
	lock = *held;
	contended = bpf_map_lookup_elem(&contended_locks, &lock);
	return contended && waiters_for(contended) && owner_of(lock, contended->flags) == task
		       ? lock
		       : 0;
}

/* The lock's flags if tasks wait for it, and else 0. */
__noinline u64 kflame_contention(u64 lock)
{
	struct contended_lock *contended = bpf_map_lookup_elem(&contended_locks, &lock);

	return contended && waiters_for(contended) ? contended->flags : 0;
}

__noinline int kflame_blame(u64 lock, u32 holder)
{
	struct contended_lock *contended = bpf_map_lookup_elem(&contended_locks, &lock);
	u64 now = bpf_ktime_get_ns();

	if (contended && holder < settings.counters) {
		contended->holder = holder;
		contended->seen_ns = now;
		charge(contended, holder, now);
	}
	return 0;
}
