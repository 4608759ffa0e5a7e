/* What the programs of kprobe sessions have in common. */
#pragma once

#include "common/kernel.h"

/* What a session's program returns at the entry */
#define HOOK_RETURN 0
#define SKIP_RETURN 1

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

static __always_inline bool is_shadow_stack_full(void)
{
	struct task_struct___returns *task = (void *)bpf_get_current_task_btf();

	return bpf_core_field_exists(struct fprobe, hlist_array) &&
	       task->curr_ret_stack > MAX_SHADOW_DEPTH;
}

/*
 * What a session keeps from a call's entry. Its return has no usable stack pointer from 6.14 on.
 * The cookie lies in function_graph's shadow stack, where a plain one would look like a frame's.
 */
static __always_inline u64 flip_cookie(u64 stack_pointer)
{
	return ~stack_pointer;
}
