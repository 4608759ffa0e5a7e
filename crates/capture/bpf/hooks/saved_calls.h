/* Keeps a call's arguments until it returns. */
#pragma once

#include "stack/first_frame.h"

/* No two calls under way share a return slot, but a tail call takes over its caller's. */
struct call_key {
	u64 return_slot;
	u64 hook;
};

/* A call whose return the kernel misses leaves its entry behind, for the LRU to drop. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct call_key);
	__type(value, struct saved_call);
} saved_calls SEC(".maps");

static __always_inline void save_call(struct pt_regs *regs, u32 hook, struct saved_call *call)
{
	struct call_key key = {regs->sp, hook};

	*call = (struct saved_call){{ARGUMENTS(regs)}};
	read_more_arguments(regs, call->more_args, SAVED_ARGUMENTS - 6);
	bpf_map_update_elem(&saved_calls, &key, call, BPF_ANY);
}

static __always_inline bool take_call(u64 return_slot, u32 hook, struct saved_call *call)
{
	struct call_key key = {return_slot, hook};
	struct saved_call *saved = bpf_map_lookup_elem(&saved_calls, &key);

	if (!saved)
		return false;
	*call = *saved;
	bpf_map_delete_elem(&saved_calls, &key);
	return true;
}
