/*
 * The templates for each kind of hook, which decide whether a hit counts and then call on_hit.
 * The loader puts instructions in front of each that run the filter, and supply its arguments.
 */
#pragma once

#include "common/generated.h"
#include "hooks/parts.h"
#include "common/scope.h"
#include "hooks/sessions.h"
#include "hooks/tracepoint.h"

#ifndef IGNORES_OWN_WORK
#define IGNORES_OWN_WORK false
#endif

/* For a measure that also has hooks whose calls are no hits. It deals with those, and says so. */
#ifndef takes_as_no_hit
#define takes_as_no_hit(ctx, kind, hook, verdict, arguments) false
#endif

/* `arguments` is what generated code takes. Returns whether the function's return is wanted. */
static __always_inline bool on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments);

/*
 * Printing an event must not cause the next, so kflame's system calls do not count. Interrupts
 * do: they run on another stack, or if they came from user mode, leave no call number.
 */
static __always_inline bool is_own_work(void *ctx, enum hook_kind kind)
{
	if (visible_tgid() != scope.own_pid || !in_task(anchor_of(ctx, kind)))
		return false;
	return SYSCALL_NUMBER((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf())) >= 0;
}

/* Only work that was queued from within the scope has an origin. */
#ifdef FOLLOWS_WORK
#define is_work_in_scope work_origin
#else
#define is_work_in_scope(ctx, kind) false
#endif

/* `verdict` is as generated_filter returns it. Returns what on_hit does. */
static __always_inline bool admit(void *ctx, enum hook_kind kind, u32 hook, u64 verdict,
				  void *arguments)
{
	struct cpu_area *cpu;

	if (takes_as_no_hit(ctx, kind, hook, verdict, arguments))
		return false;
	if (unlikely(!READ_ONCE(control.counting)) || !(in_scope() || is_work_in_scope(ctx, kind)))
		return false;
	if (IGNORES_OWN_WORK && is_own_work(ctx, kind))
		return false;
	cpu = this_cpu();
	if (!cpu)
		return false;
	note_failed_reads(cpu, verdict >> 1);
	if (!(verdict & 1) || continues_call(ctx, kind, hook))
		return false;
	bump(cpu->stats.hits);
	if (settings.measure_below >> 32 == 0 && random_32_bits(cpu) >= settings.measure_below) {
		bump(cpu->stats.skipped);
		return false;
	}
	return on_hit(ctx, kind, hook, cpu, arguments);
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

#ifndef ONLY_FUNCTIONS

SEC("raw_tp")
int kflame_raw_tp(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_RAW_TRACEPOINT, hook, verdict, ctx);
	return 0;
}

SEC("kprobe")
int kflame_iter(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_ITERATOR, hook, verdict, ctx);
	return 0;
}

SEC("tracepoint")
int kflame_event(void *ctx, u32 hook, u64 verdict)
{
	admit(ctx, HOOK_TRACE_EVENT, hook, verdict, ctx);
	/* 0 would hide the event from perf. */
	return 1;
}

#include "hooks/syscall_events.h"

#endif
