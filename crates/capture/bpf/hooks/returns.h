/* Hits at a return kprobe, by when the registers that held the arguments have other uses. */
#pragma once

#include "hooks/hooks.h"
#include "hooks/saved_calls.h"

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
	struct saved_call call = {};
	struct stats *stats;

	if (returns)
		return hit_at_return(regs, hook, flip_cookie(*cookie), &call);
	if (is_shadow_stack_full()) {
		if ((stats = stats_in_scope()))
			bump(stats->too_deep);
		return SKIP_RETURN;
	}
	*cookie = flip_cookie(regs->sp);
	if (settings.saves_arguments)
		save_call(regs, hook, &call);
	return HOOK_RETURN;
}
