/* Calls to code that is compiled from the user's expressions when a program is loaded. */
#pragma once

#include "common/kernel.h"
#include "common/shared.h"

/* Returns twice the number of failed reads, plus 1 if the filter matches or there is none. */
static u64 (*const generated_filter)(void *arguments) = (void *)PLACEHOLDER_FILTER;

/* Fills the buffer, and returns the number of failed reads. */
static u64 (*const generated_values)(void *arguments, void *buffer) = (void *)PLACEHOLDER_VALUES;

/* The same for operands */
static u64 (*const generated_operands)(void *arguments,
				       struct operands *operands) = (void *)PLACEHOLDER_OPERANDS;

/* An enum context. The argument is not used. */
static u64 (*const generated_context)(u64 zero) = (void *)PLACEHOLDER_CONTEXT;

/* A constant: which part the hook plays in a measure whose hooks differ. */
static u64 (*const generated_part)(void) = (void *)PLACEHOLDER_PART;

/* A constant: whether the hook is a kprobe in the middle of a function. */
static u64 (*const generated_is_inside)(void) = (void *)PLACEHOLDER_IS_INSIDE;

/* The kernel wants a type for every function, and the generated ones borrow this one's. */
static __noinline __attribute__((used)) int kflame_generated(void)
{
	return 0;
}
