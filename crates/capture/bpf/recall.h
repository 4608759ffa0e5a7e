/* Recognises a remembered stack by checking only the words where its return addresses lay. */
#pragma once

#include "anchor.h"
#include "state.h"

/* Enough for a system call's usual stack, with its few frames of no fixed size. */
#define RUNS_AT_ONCE 4
#define WALK_GOES_ON (NO_COUNTER - 1)

struct place {
	u64 base;
	u64 earlier_base;
	u64 frame_register;
	u64 run;
};

struct window {
	u64 word[MAX_WINDOW_BYTES / sizeof(u64) + 1];
};

/* Runs and turns, and then a root for each hook. Only user space writes it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct layout_root));
} layouts SEC(".maps");

/* A return kprobe's first frame is not on the stack. */
static __always_inline bool can_remember(enum hook_kind kind)
{
	return settings.remember && kind != HOOK_RETURN_KPROBE;
}

/* The loader turns the map's address into that of its one value, which saves a look-up. */
static __always_inline const void *layout_table(void)
{
	const void *table;

	/* Anew each time, which costs less than to keep it. */
	asm volatile("%0 = layouts ll" : "=r"(table));
	return table;
}

static __always_inline const void *entry_at(u64 offset)
{
	return layout_table() + (offset & (LAYOUT_TABLE_BYTES - sizeof(u64)));
}

/* A bad address reads as 0. With no window, the kernel must have bpf_rdonly_cast. */
static __always_inline u64 peek(u64 address, const struct peek *peek, struct window *window)
{
	u64 bytes, type, word;

	if (!window) {
		type = bpf_core_type_id_kernel(struct __kernel_timespec);
		word = *(u64 *)bpf_rdonly_cast((void *)address, type);
		/* The verifier refuses this load if the compiler merges it with another kind. */
		barrier_var(word);
		return word;
	}
	bytes = peek->window_bytes & MAX_WINDOW_BYTES;
	if (bytes)
		bpf_probe_read_kernel(window, bytes, (void *)address);
	return *(u64 *)((void *)window + (peek->offset_in_window & MAX_WINDOW_BYTES));
}

/* A stale pointer could lead to a device's registers, where even a read has effects. */
static __always_inline bool follow(u64 pointer, bool switches_stack, const struct turn *turn,
				   u64 *base, struct place *at)
{
	if (switches_stack ? !on_task_stack(pointer)
			   : pointer - *base - turn->slot > MAX_FRAME_BYTES)
		return false;
	WRITE_ONCE(at->earlier_base, *base);
	*base = pointer - OFFSET_BIAS;
	return true;
}

static __always_inline u64 link_of(const struct turn *turn, u64 base, struct window *window)
{
	return peek(base + turn->link.offset, &turn->link, window);
}

static __always_inline bool follow_rare_link(const struct turn *turn, u32 op, u64 *base,
					     struct place *at, struct window *window)
{
	u64 pointer;

	if (op == TURN_REGISTER)
		pointer = READ_ONCE(at->frame_register);
	else
		pointer = link_of(turn, op == TURN_SWITCH ? *base : READ_ONCE(at->earlier_base),
				  window);
	return follow(pointer, READ_ONCE(turn->op) == TURN_SWITCH, turn, base, at);
}

/* 0 if the word has no edge. */
static __always_inline u64 run_after_fork(const struct turn *fork, u64 word)
{
	u64 index = (u32)word * fork->multiplier >> 16 & fork->edge_mask & (MAX_EDGES - 1);
	const struct edge *edge = (const struct edge *)(fork + 1) + index;

	barrier_var(edge);
	return word && READ_ONCE(edge->word) == word ? READ_ONCE(edge->run) : 0;
}

static __always_inline bool passes(const struct check *check, u64 base, struct window *window)
{
	u64 address = check->peek.offset;

	if (unlikely(!address))
		return false;
	/* The compiler would copy the base first. */
	asm("%0 += %1" : "+r"(address) : "r"(base));
	return likely(peek(address, &check->peek, window) == check->word);
}

/* In C, all exits would share one load, and every check would move a pointer for it. */
#define LEAVE_AT(i)                                                                                \
	asm("%0 = *(u32 *)(%1 + %2)"                                                               \
	    : "=r"(turn)                                                                           \
	    : "r"(checks), "i"((i) * sizeof(*checks) + __builtin_offsetof(struct check, turn)));   \
	return entry_at(turn);
#define CHECK(i)                                                                                   \
	if (!passes(&checks[i], base, window)) {                                                   \
		LEAVE_AT(i)                                                                        \
	}
#define CHECK_FOUR(i) CHECK(i) CHECK(i + 1) CHECK(i + 2) CHECK(i + 3)

/* Each check lies at a constant offset. */
static __always_inline const struct turn *take_run(u64 run, u64 base, struct window *window)
{
	const struct check *checks = entry_at(run);
	u64 turn;

	CHECK_FOUR(0);
	CHECK_FOUR(4);
	CHECK_FOUR(8);
	CHECK_FOUR(12);
	LEAVE_AT(MAX_RUN_CHECKS);
}

/* Returns a counter, NO_COUNTER, or WALK_GOES_ON with `at` brought up to date. */
static __always_inline u32 take_runs(u64 run, u64 base, struct place *at, struct window *window)
{
#pragma nounroll
	for (u64 runs = 0; runs < RUNS_AT_ONCE; runs++) {
		const struct turn *turn = take_run(run, base, window);
		u32 op = turn->op;

		barrier_var(runs);
		if (op == TURN_COUNT)
			return READ_ONCE(turn->counter);
		barrier_var(op);
		if (op == TURN_LINK) {
			if (!follow(link_of(turn, base, window), false, turn, &base, at))
				return NO_COUNTER;
			run = turn->run;
			continue;
		}
		barrier_var(op);
		if (op == TURN_END && (base + turn->slot) % STACK_ALIGNMENT == 0)
			return READ_ONCE(turn->counter);
		if (op > TURN_LINK && !follow_rare_link(turn, op, &base, at, window))
			return NO_COUNTER;
		if (READ_ONCE(turn->op) == TURN_FORK)
			run = run_after_fork(turn, link_of(turn, base, window));
		else
			run = turn->run;
		if (!run)
			return NO_COUNTER;
	}
	at->base = base;
	at->run = run;
	return WALK_GOES_ON;
}

/* Global, so that it is verified once however deep the stacks are. */
__noinline u32 kflame_runs(struct place *at, struct window *window)
{
	/* 6.1 verifies this even if it is never called, and then there is no table to fit it. */
	if (!settings.remember || !at)
		return NO_COUNTER;
	if (settings.direct_loads)
		return take_runs(at->run, at->base, at, NULL);
	return window ? take_runs(at->run, at->base, at, window) : NO_COUNTER;
}

static __always_inline u32 walk_layout(void *ctx, enum hook_kind kind, u64 run,
				       struct window *window)
{
	u64 base = anchor_of(ctx, kind) - OFFSET_BIAS;
	struct place at;
	u32 counter;

	at.earlier_base = base;
	at.frame_register = frame_register(ctx, kind);
	counter = take_runs(run, base, &at, window);
	for (u32 runs = 0; unlikely(counter == WALK_GOES_ON) && runs < 2 * settings.depth;
	     runs += RUNS_AT_ONCE)
		counter = kflame_runs(&at, window);
	return counter;
}

/* The counter of the current stack, or a number that is none if it is not a remembered one. */
static __always_inline u32 recall(void *ctx, enum hook_kind kind, u64 hook, u32 generation)
{
	u64 root;
	u32 counter;

	barrier_var(hook);
	if (hook >= settings.hooks)
		return NO_COUNTER;
	root = READ_ONCE(((u64 *)(layout_table() + LAYOUT_ROOTS_OFFSET))[hook]);
	if (root >> 32 != generation)
		return NO_COUNTER;
	if (settings.direct_loads) {
		counter = walk_layout(ctx, kind, root, NULL);
	} else {
		struct window window = {};

		counter = walk_layout(ctx, kind, root, &window);
	}
	/* The addresses may have become other code's meanwhile. */
	return READ_ONCE(control.generation) == generation ? counter : NO_COUNTER;
}
