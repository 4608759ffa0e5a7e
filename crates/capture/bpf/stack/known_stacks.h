/*
 * The table of known stacks: a tree of steps for each hook. A branch's steps lie one after another.
 * Nothing that a program can reach is ever changed, so all CPUs share it without a lock.
 */
#pragma once

#include "common/state.h"
#include "stack/step.h"

/* Where to go on if a step finds this word in place of its own. It is in one of two places. */
struct edge {
	u64 word;
	u32 from;
	u32 to;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u64));
} known_stacks SEC(".maps");

/* The loader turns the map's address into that of its one value, which saves a look-up. */
static __always_inline void *table(void)
{
	void *start;

	/* Anew each time, which costs less than to keep it. */
	asm volatile("%0 = known_stacks ll" : "=r"(start));
	return start;
}

static __always_inline struct step *step_at(u64 index)
{
	return (struct step *)table() + index % TABLE_STEPS;
}

/* The generation is in the high half, and the first step in the low. */
static __always_inline u64 *root_of(u64 hook)
{
	return (u64 *)(table() + ROOTS_OFFSET) + hook;
}

static __always_inline struct edge *places_for_edge(u32 from, u64 word)
{
	u64 pair = ((u32)word + from) * 0x9e3779b1 >> 16 & (TABLE_EDGES - 2);

	return (struct edge *)(table() + EDGES_OFFSET) + pair;
}

/* 0 if there is no such edge. */
static __always_inline u32 step_after_fork(u32 from, u64 word)
{
	struct edge *edge = places_for_edge(from, word);

	if (READ_ONCE(edge[0].word) == word && READ_ONCE(edge[0].from) == from)
		return READ_ONCE(edge[0].to);
	if (READ_ONCE(edge[1].word) == word && READ_ONCE(edge[1].from) == from)
		return READ_ONCE(edge[1].to);
	return 0;
}
