/*
 * From 7.0 on, a raw tracepoint's program can be preempted, and is then skipped for all other tasks
 * on that CPU. A kprobe's cannot. So one goes on __traceiter_NAME, which calls a tracepoint's
 * probes, or on the probe __probestub_NAME. Both have its arguments after one of their own.
 */
#pragma once

#include "common/arch.h"

/* Two of these make the tracepoint call its iterator. It does not matter if they are skipped. */
SEC("raw_tp")
int kflame_enable(void *args)
{
	return 0;
}

/* Defines kflame_NAME and kflame_NAME_k, for the two ways. The body follows. */
#define ON_TRACEPOINT(name)                                                                        \
	static __always_inline int on_##name(u64 *args, u64 stack_pointer);                        \
                                                                                                   \
	SEC("raw_tp") int kflame_##name(u64 *args)                                                 \
	{                                                                                          \
		return on_##name(args, address_of(args));                                          \
	}                                                                                          \
                                                                                                   \
	SEC("kprobe") int kflame_##name##_k(struct pt_regs *regs)                                  \
	{                                                                                          \
		u64 args[] = {ARGUMENTS(regs)};                                                    \
                                                                                                   \
		return on_##name(args + 1, regs->sp);                                              \
	}                                                                                          \
                                                                                                   \
	static __always_inline int on_##name(u64 *args, u64 stack_pointer)
