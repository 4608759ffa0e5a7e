/* Where a hit lies on its stack. */
#pragma once

#include "common/arch.h"
#include "common/generated.h"

#define SOFTIRQ_OFFSET (1 << 8)

/* Whether the context is the registers at a function's first instruction. */
static __always_inline bool is_kprobe_entry(enum hook_kind kind)
{
	return kind == HOOK_KPROBE || kind == HOOK_SESSION || kind == HOOK_ITERATOR;
}

/*
 * A record starts with a pointer to the registers that it is unwound from. The address of a local
 * would not do: from 6.13 on a program may have a private stack.
 */
static __always_inline u64 stack_of_event(void *record)
{
	struct pt_regs *regs;
	s64 stack_pointer;

	bpf_probe_read_kernel(&regs, sizeof(regs), record);
	stack_pointer = BPF_CORE_READ(regs, sp);
	/* Before 6.12 a system call's event has the user's registers, and its record on the stack.
	 */
	return stack_pointer < 0 ? stack_pointer : address_of(record);
}

static __always_inline u64 anchor_of(void *ctx, enum hook_kind kind)
{
	if (is_kprobe_entry(kind))
		return ((struct pt_regs *)ctx)->sp;
	if (kind == HOOK_RETURN_KPROBE)
		return STACK_AT_RETURN((struct pt_regs *)ctx);
	return kind == HOOK_TRACE_EVENT ? stack_of_event(ctx) : address_of(ctx);
}

static __always_inline u64 task_stack_top(void)
{
	return address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

static __always_inline bool on_task_stack(u64 stack_pointer)
{
	return task_stack_top() - stack_pointer <= STACK_ALIGNMENT;
}

/* Whether the code runs on the task's behalf. PREEMPT_RT runs softirqs on any task's stack. */
static __always_inline bool in_task(u64 stack_pointer)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (bpf_core_field_exists(task->softirq_disable_cnt) &&
	    task->softirq_disable_cnt & SOFTIRQ_OFFSET)
		return false;
	return on_task_stack(stack_pointer);
}

static __always_inline u64 context_at(u64 stack_pointer)
{
	u64 context = generated_context(0);

	/* Or the verifier would check all that follows once for each context. */
	return address_of((void *)(context == CONTEXT_UNKNOWN ? !in_task(stack_pointer) : context));
}
