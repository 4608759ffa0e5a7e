/*
 * The templates for each kind of hook, which decide whether a hit counts and then call on_hit.
 * The loader puts instructions in front of each that run the filter, and supply its arguments.
 */
#pragma once

#include "anchor.h"
#include "generated.h"
#include "saved_calls.h"
#include "scope.h"
#include "state.h"

/* `arguments` is what generated code takes. */
static __always_inline void on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments);

/*
 * Printing an event must not cause the next, so kflame's system calls do not count. Interrupts
 * do: they run on another stack, or if they came from user mode, leave no call number.
 */
static __always_inline bool is_own_work(void *ctx, enum hook_kind kind)
{
	u64 local = 0;
	u64 here = kind == HOOK_TRACE_EVENT ? address_of(&local) : anchor_of(ctx, kind);

	if (visible_tgid() != scope.own_pid || !on_task_stack(here))
		return false;
	return SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf())) >= 0;
}

/* Only work that was queued from within the scope has an origin. */
#ifdef FOLLOWS_WORK
#define is_work_in_scope work_origin
#else
#define is_work_in_scope(ctx, kind) false
#endif

/* `verdict` is as generated_filter returns it. */
static __always_inline void admit(void *ctx, enum hook_kind kind, u32 hook, u64 verdict,
				  void *arguments)
{
	struct cpu_area *cpu;

	if (!READ_ONCE(control.counting) || !(in_scope() || is_work_in_scope(ctx, kind)))
		return;
#ifdef IGNORES_OWN_WORK
	if (is_own_work(ctx, kind))
		return;
#endif
	cpu = this_cpu();
	if (!cpu)
		return;
	note_failed_reads(cpu, verdict >> 1);
	if (!(verdict & 1))
		return;
	bump(cpu->books.hits);
	if (settings.measure_below >> 32 == 0 && random_32_bits(cpu) >= settings.measure_below)
		bump(cpu->books.skipped);
	else
		on_hit(ctx, kind, hook, cpu, arguments);
}

/* Also loaded as fexit, whose stack looks the same. */
SEC("fentry")
int kflame_fentry(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_FENTRY, hook, verdict, ctx);
	return 0;
}

SEC("kprobe")
int kflame_kprobe(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_KPROBE, hook, verdict, ctx);
	return 0;
}

SEC("kprobe")
int kflame_save(struct pt_regs *regs, u32 hook)
{
	save_call(regs, hook);
	return 0;
}

SEC("kprobe")
int kflame_return(struct pt_regs *regs, u32 hook)
{
	struct saved_call call = {};
	struct cpu_area *cpu;

	if (!settings.saves_arguments || take_call(regs, hook, &call)) {
		call.retval = RESULT(regs);
		admit(regs, HOOK_RETURN_KPROBE, hook, generated_filter(&call), &call);
	} else if (READ_ONCE(control.counting) && in_scope() && (cpu = this_cpu())) {
		bump(cpu->books.unmatched_returns);
	}
	return 0;
}

SEC("raw_tp")
int kflame_raw_tp(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_RAW_TRACEPOINT, hook, verdict, ctx);
	return 0;
}

SEC("tracepoint")
int kflame_event(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_TRACE_EVENT, hook, verdict, ctx);
	/* 0 would hide the event from perf. */
	return 1;
}
