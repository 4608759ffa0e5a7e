/* Recognises a remembered stack by checking only the words where its return addresses lay. */
#pragma once

#include "state.h"

/* Steps that match no kept frame: the probe's own, and the tests for the stack's end. */
#define SPARE_STEPS 6

struct layout_table {
	u8 bytes[LAYOUT_TABLE_BYTES + sizeof(struct step) + MAX_EDGES * sizeof(struct edge)];
};

/* Only user space writes these two. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct layout_table));
} layouts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, u32);
	__type(value, struct layout_root);
} layout_roots SEC(".maps");

/* A bad address reads as 0 either way. */
static __always_inline u64 read_word(u64 address)
{
	u64 word;

	if (settings.direct_loads) {
		u32 type = bpf_core_type_id_kernel(struct __kernel_timespec);

		return *(volatile u64 *)bpf_rdonly_cast((void *)address, type);
	}
	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* A trace event's context is not on the stack, so its stacks have no anchor. */
static __always_inline bool can_remember(enum hook_kind kind)
{
	return settings.remember && kind != HOOK_TRACE_EVENT;
}

static __always_inline u64 anchor_of(void *ctx, enum hook_kind kind)
{
	return kind == HOOK_KPROBE ? ((struct pt_regs *)ctx)->sp : address_of(ctx);
}

static __always_inline u64 frame_register(void *ctx, enum hook_kind kind)
{
	return kind == HOOK_KPROBE ? ((struct pt_regs *)ctx)->bp : 0;
}

static __always_inline u64 task_stack_top(void)
{
	return address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

/*
 * The next slot by a saved pointer, or 0. The pointer must stay on a stack: a stale one could
 * lead to a device's registers, where even a read has effects.
 */
__noinline u64 kflame_follow(u64 slot, u64 pointer, s32 distance, u32 op)
{
	u64 next = pointer + distance;

	if (op == STEP_SWITCH)
		return task_stack_top() - next <= STACK_ALIGNMENT ? next : 0;
	return next - slot <= MAX_FRAME_BYTES ? next : 0;
}

static __always_inline const struct step *step_at(const struct layout_table *table, u64 offset)
{
	return (void *)table + (offset & (LAYOUT_TABLE_BYTES - sizeof(u64)));
}

/* The counter of the current stack, or NO_COUNTER if it is not a remembered one. */
static __always_inline u32 recall(void *ctx, enum hook_kind kind, u32 hook, u32 generation)
{
	const struct layout_table *table;
	const struct step *step;
	u64 slot, jumped_from, *root_word;
	struct layout_root root;
	u32 zero = 0;

	root_word = bpf_map_lookup_elem(&layout_roots, &hook);
	table = bpf_map_lookup_elem(&layouts, &zero);
	if (!root_word || !table)
		return NO_COUNTER;
	*(u64 *)&root = READ_ONCE(*root_word);
	if (root.generation != generation)
		return NO_COUNTER;
	step = step_at(table, root.step);
	jumped_from = slot = anchor_of(ctx, kind);

#pragma nounroll
	for (u32 left = settings.depth + SPARE_STEPS; left; left--) {
		const struct edge *edge;
		u32 op = step->op;
		u64 word;

		if (likely(op == STEP_FIXED)) {
			slot += step->distance;
			word = read_word(slot);
		} else if (op == STEP_COUNT) {
			u32 counter = READ_ONCE(step->next);

			/* User space rewrites the table only after the generation has moved. */
			return READ_ONCE(control.generation) == generation ? counter : NO_COUNTER;
		} else if (op == STEP_END) {
			word = slot % STACK_ALIGNMENT == step->link ? STACK_ENDS : STACK_GOES_ON;
		} else {
			u64 base = op == STEP_EARLIER_LINK ? jumped_from : slot;
			u64 pointer = op == STEP_REGISTER ? frame_register(ctx, kind)
							  : read_word(base + step->link);

			jumped_from = slot;
			slot = kflame_follow(slot, pointer, step->distance, op);
			if (!slot)
				return NO_COUNTER;
			word = read_word(slot);
		}

		if (likely(word == step->word)) {
			step = step_at(table, step->next);
			continue;
		}
		edge = (const struct edge *)(step + 1) +
		       ((u32)word * step->multiplier >> 16 & step->edge_mask & (MAX_EDGES - 1));
		if (READ_ONCE(edge->word) != word || !word)
			return NO_COUNTER;
		step = step_at(table, READ_ONCE(edge->next));
	}
	return NO_COUNTER;
}
