/* Recognises a remembered stack by checking only the words where its return addresses lay. */
#pragma once

#include "anchor.h"
#include "state.h"

/* Steps that match no kept frame: the probe's own, and the tests for the stack's end. */
#define SPARE_STEPS 6

/* Steps are unrolled in batches: the verifier's work on a loop with so many ways is unbounded. */
#define BATCH_STEPS 16
#define WALK_GOES_ON (NO_COUNTER - 1)

struct recall_state {
	u64 base;
	u64 earlier_base;
	u64 frame_register;
	u64 next;
	u64 window[MAX_WINDOW_BYTES / sizeof(u64) + 1];
};

/* Steps, and then a root for each hook. Only user space writes it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct layout_root));
} layouts SEC(".maps");

/* A trace event's context is not on the stack, and nor is a return kprobe's first frame. */
static __always_inline bool can_remember(enum hook_kind kind)
{
	return settings.remember && kind != HOOK_TRACE_EVENT && kind != HOOK_RETURN_KPROBE;
}

/* A bad address reads as 0. With no window, the kernel must have bpf_rdonly_cast. */
static __always_inline u64 peek(u64 base, const struct peek *peek, u8 *window)
{
	u64 bytes, type, word;

	if (!window) {
		type = bpf_core_type_id_kernel(struct __kernel_timespec);
		word = *(u64 *)bpf_rdonly_cast((void *)base + peek->offset, type);
		/* The verifier refuses this load if the compiler merges it with another kind. */
		barrier_var(word);
		return word;
	}
	bytes = peek->window_bytes & MAX_WINDOW_BYTES;
	if (bytes)
		bpf_probe_read_kernel(window, bytes, (void *)base + peek->offset);
	return *(u64 *)(window + (peek->offset_in_window & MAX_WINDOW_BYTES));
}

/* A stale pointer could lead to a device's registers, where even a read has effects. */
static __always_inline bool is_on_stack(u64 pointer, u64 slot, u32 op)
{
	if (op == STEP_SWITCH)
		return task_stack_top() - pointer <= STACK_ALIGNMENT;
	return pointer - slot <= MAX_FRAME_BYTES;
}

static __always_inline bool finish(u64 *next, u32 counter)
{
	*next = counter;
	return false;
}

/* Returns whether the walk goes on. If not, `*next` is a counter, or NO_COUNTER. */
static __always_inline bool take_step(const void *table, struct recall_state *state, u64 *base,
				      u64 *next, u8 *window)
{
	const struct step *step = table + (*next & (LAYOUT_TABLE_BYTES - sizeof(u64)));
	const struct edge *edge;
	u64 word, op = step->op;

	if (unlikely(op != STEP_FIXED)) {
		u64 pointer;

		if (op == STEP_COUNT)
			return finish(next, READ_ONCE(step->counter));
		if (op == STEP_END) {
			if ((*base + step->slot) % STACK_ALIGNMENT == 0)
				return finish(next, READ_ONCE(step->counter));
			word = STACK_GOES_ON;
			goto match;
		}
		if (op == STEP_REGISTER)
			pointer = READ_ONCE(state->frame_register);
		else
			pointer = peek(op == STEP_EARLIER_LINK ? READ_ONCE(state->earlier_base)
							       : *base,
				       &step->link, window);
		if (!is_on_stack(pointer, *base + step->slot, READ_ONCE(step->op)))
			return finish(next, NO_COUNTER);
		WRITE_ONCE(state->earlier_base, *base);
		*base = pointer - OFFSET_BIAS;
	}
	word = peek(*base, &step->peek, window);
match:
	*next = READ_ONCE(step->next);
	if (likely(word == step->word))
		return true;
	edge = (const struct edge *)(step + 1) +
	       ((u32)word * step->multiplier >> 16 & step->edge_mask & (MAX_EDGES - 1));
	if (READ_ONCE(edge->word) != word || !word)
		return finish(next, NO_COUNTER);
	*next = READ_ONCE(edge->next);
	return true;
}

static __always_inline u32 take_steps(const void *table, struct recall_state *state, u64 base,
				      u64 next, u8 *window)
{
#pragma unroll
	for (int i = 0; i < BATCH_STEPS; i++)
		if (!take_step(table, state, &base, &next, window))
			return next;
	state->base = base;
	state->next = next;
	return WALK_GOES_ON;
}

static __always_inline u32 take_batch(const void *table, struct recall_state *state, u64 base,
				      u64 next)
{
	if (settings.direct_loads)
		return take_steps(table, state, base, next, NULL);
	return take_steps(table, state, base, next, (u8 *)state->window);
}

static __always_inline const void *layout_table(void)
{
	u32 zero = 0;

	return bpf_map_lookup_elem(&layouts, &zero);
}

/* Global, so that it is verified once however deep the stacks are. */
__noinline u32 kflame_steps(struct recall_state *state)
{
	const void *table = layout_table();

	/* 6.1 verifies this even if it is never called, and then there is no table to fit it. */
	if (!settings.remember || !table || !state)
		return NO_COUNTER;
	return take_batch(table, state, state->base, state->next);
}

/* The counter of the current stack, or NO_COUNTER if it is not a remembered one. */
static __always_inline u32 recall(void *ctx, enum hook_kind kind, u64 hook, u32 generation)
{
	const void *table = layout_table();
	struct recall_state state = {};
	struct layout_root root;
	u32 counter;

	barrier_var(hook);
	if (!table || hook >= settings.hooks)
		return NO_COUNTER;
	*(u64 *)&root = READ_ONCE(((u64 *)(table + LAYOUT_ROOTS_OFFSET))[hook]);
	if (root.generation != generation)
		return NO_COUNTER;
	state.frame_register = frame_register(ctx, kind);
	counter = take_batch(table, &state, anchor_of(ctx, kind) - OFFSET_BIAS, root.step);
	for (u32 steps = BATCH_STEPS;
	     counter == WALK_GOES_ON && steps < settings.depth + SPARE_STEPS; steps += BATCH_STEPS)
		counter = kflame_steps(&state);
	/* User space rewrites the table only after the generation has moved. */
	return READ_ONCE(control.generation) == generation ? counter : NO_COUNTER;
}
