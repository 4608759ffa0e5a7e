/* What the programs for spans and user space exchange. */
#pragma once

#include "common/shared.h"

/* What a hook does */
enum span_part {
	SPAN_BEGINS,
	/* Its key is an array of keys or the first key, their number, and 0 or their distance. */
	SPAN_BEGINS_MANY,
	SPAN_ENDS,
	SPAN_ENDS_MANY,
	/* The slow path of an unlock, whose first argument is the lock */
	SPAN_UNLOCKS,
	/* The timer tick, which may interrupt a lock's holder */
	SPAN_TICKS,
};

struct span_settings {
	/* A span is measured if 32 random bits are below this. */
	u64 measure_below;
	/* 0 without timelines */
	u64 slower_than_ns;
	/* The table has 2 to the power of this many slots. */
	u32 slot_bits;
	u32 key_words;
	/* Spans that end are summed, and not just forgotten. */
	u32 sums;
	u32 reads_clock;
	u32 histograms_by_counter;
	u32 ignores_own_work;
	u32 has_spares;
	/* The spans are waits: the key is a lock and a task, and the weight is the lock's flags. */
	u32 blames;
	/* Where each kind of lock has its owner, or -1 */
	s32 mutex_owner;
	s32 rwsem_owner;
	s32 rtmutex_owner;
	u32 unused;
};

/* A slot of the table. A run has only as much of it as it needs. */
struct span {
	/* 0 if free, 1 while a program has it, and else made of the key */
	u64 tag;
	u64 start_ns;
	u64 weight;
	/* Of the stack that began it, or NO_COUNTER if it is not measured */
	u32 counter;
	/* Not about this span: a bit for each place in which one lies whose first choice is this
	 * slot */
	u32 homed;
	u64 more_key[MAX_KEY_WORDS - 1];
	u32 pid;
	u32 tid;
	u8 comm[TASK_NAME_BYTES];
};
