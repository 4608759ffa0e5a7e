/* Where a hit lies on its stack. */
#pragma once

#include "arch.h"
#include "shared.h"

static __always_inline u64 anchor_of(void *ctx, enum hook_kind kind)
{
	return kind == HOOK_KPROBE || kind == HOOK_RETURN_KPROBE ? ((struct pt_regs *)ctx)->sp
								 : address_of(ctx);
}

static __always_inline u64 frame_register(void *ctx, enum hook_kind kind)
{
	return kind == HOOK_KPROBE ? READ_ONCE(FRAME_POINTER((struct pt_regs *)ctx)) : 0;
}

static __always_inline u64 task_stack_top(void)
{
	return address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

static __always_inline bool on_task_stack(u64 stack_pointer)
{
	return task_stack_top() - stack_pointer <= STACK_ALIGNMENT;
}
