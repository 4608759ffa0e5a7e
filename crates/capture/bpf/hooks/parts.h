/*
 * GCC splits some functions into a start, which it may also inline, and a `.part`. Both are hooked,
 * and a call that runs on from one into the other must count once.
 */
#pragma once

#include "stack/first_frame.h"

struct family_key {
	u64 task;
	u32 family;
	u32 on_task_stack;
};

/* The last time that the start was entered */
struct last_start {
	u64 stack_pointer;
	u64 caller;
	u64 hook;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct family_key);
	__type(value, struct last_start);
} last_starts SEC(".maps");

/* Whether this hit is a part that its function has called, or jumped to. */
static __always_inline bool continues_call(void *ctx, enum hook_kind kind, u32 hook)
{
	struct hook_facts *facts;
	struct last_start *last;

	if (!settings.has_parts || kind != HOOK_KPROBE)
		return false;
	facts = facts_of(hook);
	if (!facts || !facts->family)
		return false;

	struct last_start now = {anchor_of(ctx, kind), caller_of(ctx, kind, 0), hook};
	struct family_key key = {bpf_get_current_task(), facts->family,
				 on_task_stack(now.stack_pointer)};

	if (!facts->is_part) {
		bpf_map_update_elem(&last_starts, &key, &now, BPF_ANY);
		return false;
	}
	last = bpf_map_lookup_elem(&last_starts, &key);
	if (!last)
		return false;
	if (last->stack_pointer != now.stack_pointer || last->caller != now.caller)
		return is_inside(last->hook, now.caller);
	last->stack_pointer = 0;
	return true;
}
