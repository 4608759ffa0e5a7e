/* Keeps a call's arguments for its return kprobe, by when the registers have other uses. */
#pragma once

#include "arch.h"
#include "shared.h"

struct saved_call {
	u64 args[6];
	u64 retval;
};

/* No two calls under way share a return slot, but a tail call takes over its caller's. */
struct call_key {
	u64 return_slot;
	u64 hook;
};

/* A call whose return the kernel misses leaves its entry behind, for the LRU to drop. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, struct call_key);
	__type(value, struct saved_call);
} saved_calls SEC(".maps");

static __always_inline void save_call(struct pt_regs *regs, u32 hook)
{
	struct saved_call call = {{ARGUMENTS(regs)}};
	struct call_key key = {regs->sp, hook};

	bpf_map_update_elem(&saved_calls, &key, &call, BPF_ANY);
}

static __always_inline bool take_call(struct pt_regs *regs, u32 hook, struct saved_call *call)
{
	struct call_key key = {regs->sp - CALL_BYTES, hook};
	struct saved_call *saved = bpf_map_lookup_elem(&saved_calls, &key);

	if (!saved)
		return false;
	*call = *saved;
	bpf_map_delete_elem(&saved_calls, &key);
	return true;
}
