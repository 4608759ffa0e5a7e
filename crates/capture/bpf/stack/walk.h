/* The scratch space in which a stack is unwound and named, and who may use it. */
#pragma once

#include "stack/drop_frames.h"
#include "stack/names.h"
#include "stack/walker.h"

#define NO_FREE_WALK -1
#define WALK_REENTERED -2
#define ON_TASK_STACK 1ULL
#define ON_OTHER_STACK 2ULL
#define RECENT_FRAMES 1024

enum stack_source {
	FROM_KERNEL,
	FROM_WALKER,
	/* The two agreed. */
	FROM_BOTH,
};

struct split_key {
	u32 stack;
	u32 origin;
	u64 value[MAX_LABEL_BYTES / sizeof(u64)];
};

/* What known_frames says of a frame, where it takes no helper call to find. */
struct recent_frame {
	u64 address;
	/* From the top: the generation, a byte of frame_key's flags and the class, and the name */
	u64 facts;
};

#define RECENT_NAME_BITS 24
#define RECENT_CLASS_BITS 4

struct walk {
	/* 0 if free; else the task that is using it, marked with the stack that it is on */
	u64 user;
	/* An interrupt has broken into another walk, whose frames are on this stack. */
	u32 above_walk;
	/* For global functions: on 6.1, what their arguments point at cannot be a map's key. */
	u32 index;
	/* Where the hooked function starts, or a little way into it */
	u64 hooked_address;
	/* The enum loss to blame if the hit cannot be counted */
	u64 loss;
	u32 source;
	/* The key was in its map already, so its counter is there to stay. */
	u32 was_known;
	/* For a record that stands for the hit */
	u64 weight;
	struct walk_progress at;
	/* With the key, it makes a stack's record. */
	u32 record_start[__builtin_offsetof(struct stack_header, hook) / sizeof(u32)];
	struct stack_key key;
	struct split_key split;
	struct row row;
	u64 raw[FRAME_SLOTS];
	struct recent_frame recent[RECENT_FRAMES];
	struct walker walker;
	/* What the walker found, while the kernel's unwinder audits it */
	struct stack_key walked;
	struct walk_progress walked_at;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WALKS_PER_CPU);
	__type(key, u32);
	__type(value, struct walk);
} walks SEC(".maps");

struct walk_context {
	struct walk *walk;
	/* Where the rows transport wants the names. */
	struct row *rows;
};

static __always_inline struct walk *walk_at(u32 index)
{
	return bpf_map_lookup_elem(&walks, &index);
}

static __always_inline u64 stack_mark(void *ctx, enum hook_kind kind)
{
	return on_task_stack(anchor_of(ctx, kind)) ? ON_TASK_STACK : ON_OTHER_STACK;
}

/*
 * Returns a free walk's index, or an error. A walk calls much of the kernel, and takes a ring's
 * lock; a hook in any of that must not start another.
 */
__noinline int kflame_claim(u64 mark)
{
	u64 task = bpf_get_current_task();
	u64 above_walk = false;

	for (u32 i = 0; i < WALKS_PER_CPU; i++) {
		struct walk *walk = walk_at(i);
		u64 user = walk ? READ_ONCE(walk->user) : 0;

		if (!user)
			continue;
		if ((user & ~(ON_TASK_STACK | ON_OTHER_STACK)) != task) {
			/* That task may have been preempted in the kernel's unwinder. */
			if (settings.preemptible && !settings.has_preempt_kfuncs)
				return NO_FREE_WALK;
			continue;
		}
		if (user & mark)
			return WALK_REENTERED;
		above_walk = true;
	}
	for (u32 i = 0; i < WALKS_PER_CPU; i++) {
		struct walk *walk = walk_at(i);

		if (walk && !__sync_val_compare_and_swap(&walk->user, 0, task | mark)) {
			walk->above_walk = above_walk;
			walk->index = i;
			walk->loss = LOSS_RING;
			return i;
		}
	}
	return NO_FREE_WALK;
}

/* For a stack that is no hit's, so that its loss is not counted. NULL if none is free. */
static __always_inline struct walk *claim_walk(u64 mark, u32 hook)
{
	struct walk *walk = walk_at(kflame_claim(mark));

	if (walk) {
		walk->key.hook = hook;
		__builtin_memset(&walk->split, 0, sizeof(walk->split));
	}
	return walk;
}

/* NULL if there is none to be had, and then the hit has been counted as lost or missed. */
static __always_inline struct walk *begin_walk(void *ctx, enum hook_kind kind, u32 hook,
					       struct cpu_area *cpu)
{
	int claimed = kflame_claim(stack_mark(ctx, kind));
	struct walk *walk = walk_at(claimed);

	if (walk) {
		walk->key.hook = hook;
		walk->at.own_call = false;
	} else if (claimed == WALK_REENTERED) {
		bump(cpu->stats.reentered);
	} else {
		lose_hit(cpu, LOSS_UNWINDER);
	}
	return walk;
}

static __always_inline void release_walk(struct walk *walk)
{
	barrier();
	WRITE_ONCE(walk->user, 0);
}

static __always_inline void end_walk(struct walk *walk, struct cpu_area *cpu, bool counted)
{
	if (!counted && walk->at.own_call)
		bump(cpu->stats.reentered);
	else if (!counted)
		lose_hit(cpu, walk->loss);
	release_walk(walk);
}

static __always_inline struct stack_header header_of(enum record_kind kind, u32 counter,
						     const struct stack_key *key)
{
	return (struct stack_header){kind, counter, .hook = key->hook, key->frames, key->cut};
}
