/* Hits at a return kprobe, by when the registers that held the arguments have other uses. */
#pragma once

#include "hooks/hooks.h"

/*
 * function_graph's shadow stack has 512 words, and the kernel does not count the calls that find
 * it full. This leaves room for the next call to be seen, and counted.
 */
#define MAX_SHADOW_DEPTH 464

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* It has this from 6.14 on, when its returns moved to function_graph. */
struct fprobe {
	void *hlist_array;
};

struct task_struct___returns {
	int curr_ret_stack;
};

#pragma clang attribute pop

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

/* NULL unless the task's calls count. */
static __always_inline struct stats *stats_in_scope(void)
{
	struct cpu_area *cpu = READ_ONCE(control.counting) && in_scope() ? this_cpu() : NULL;

	return cpu ? &cpu->stats : NULL;
}

static __always_inline int hit_at_return(struct pt_regs *regs, u32 hook, u64 return_slot,
					 struct saved_call *call)
{
	struct stats *stats;

	if (!settings.saves_arguments || take_call(return_slot, hook, call)) {
		call->retval = RESULT(regs);
		call->return_slot = return_slot;
		admit(regs, HOOK_RETURN_KPROBE, hook, generated_filter(call), call);
	} else if ((stats = stats_in_scope())) {
		bump(stats->unmatched_returns);
	}
	return 0;
}

SEC("kprobe")
int kflame_save(struct pt_regs *regs, u32 hook)
{
	struct saved_call call;

	save_call(regs, hook, &call);
	return 0;
}

SEC("kprobe")
int kflame_return(struct pt_regs *regs, u32 hook)
{
	struct saved_call call = {};

	return hit_at_return(regs, hook, regs->sp - CALL_BYTES, &call);
}

SEC("kprobe")
int kflame_session(struct pt_regs *regs, u32 hook, u64 verdict, u64 *cookie, bool returns)
{
	struct task_struct___returns *task = (void *)bpf_get_current_task_btf();
	struct saved_call call = {};
	struct stats *stats;

	if (returns)
		return hit_at_return(regs, hook, flip_cookie(*cookie), &call);
	if (bpf_core_field_exists(struct fprobe, hlist_array) &&
	    task->curr_ret_stack > MAX_SHADOW_DEPTH) {
		if ((stats = stats_in_scope()))
			bump(stats->too_deep);
		return SKIP_RETURN;
	}
	*cookie = flip_cookie(regs->sp);
	if (settings.saves_arguments)
		save_call(regs, hook, &call);
	return HOOK_RETURN;
}
