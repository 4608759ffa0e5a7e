/*
 * Makes a function of its own, for each kind of hook, out of an inlined one whose first parameter
 * is the kind. The verifier must know the kind, since it says what the context is.
 */
#pragma once

#include "common/kernel.h"
#include "common/shared.h"

#define FOR_EACH_KIND(x, ...)                                                                      \
	x(FENTRY, __VA_ARGS__) x(KPROBE, __VA_ARGS__) x(SESSION, __VA_ARGS__)                      \
		x(RETURN_KPROBE, __VA_ARGS__) x(RAW_TRACEPOINT, __VA_ARGS__)                       \
			x(ITERATOR, __VA_ARGS__) x(TRACE_EVENT, __VA_ARGS__)

#define DEFINE_FOR_KIND(which, name, parameters, ...)                                              \
	static __noinline __attribute__((unused)) u32 kflame_##name##_##which parameters           \
	{                                                                                          \
		return name(HOOK_##which, __VA_ARGS__);                                            \
	}
#define DEFINE_FOR_EACH_KIND(...) FOR_EACH_KIND(DEFINE_FOR_KIND, __VA_ARGS__)

/* Calls the one for the constant `kind`. */
#define CALL_IF_KIND(which, name, ...) kind == HOOK_##which ? kflame_##name##_##which(__VA_ARGS__):
#define CALL_FOR_KIND(...) (FOR_EACH_KIND(CALL_IF_KIND, __VA_ARGS__) 0)
