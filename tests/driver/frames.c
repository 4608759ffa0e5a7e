// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Frames whose return address does not fix their size. Two callers take turns, and the dead space
 * keeps return addresses from earlier rounds, so a walk by remembered distances meets stale ones.
 */
#include <linux/errno.h>

#include "kflame_test.h"

#define SIZE_STEP 16
#define MAX_SIZES 64

static KFT_FRAME void kft_realigned(void)
{
	char aligned[64] __aligned(64);

	barrier_data(aligned);
	kft_leaf();
	barrier_data(aligned);
}

static KFT_FRAME void kft_variable(unsigned int bytes)
{
	/* Kernels that zero new stack space would wipe the stale addresses. */
#if __has_builtin(__builtin_alloca_uninitialized)
	char *space = __builtin_alloca_uninitialized(bytes);
#else
	char *space = __builtin_alloca(bytes);
#endif
	/* With both, GCC finds the caller's frame by a saved pointer to it. */
	char aligned[64] __aligned(64);

	barrier_data(aligned);
	barrier_data(space);
	kft_realigned();
	barrier_data(space);
}

static KFT_FRAME void kft_frames_even(unsigned int bytes)
{
	kft_variable(bytes);
}

static KFT_FRAME void kft_frames_odd(unsigned int bytes)
{
	char deeper[2 * SIZE_STEP];

	barrier_data(deeper);
	kft_variable(bytes);
	barrier_data(deeper);
}

KFT_FRAME int kft_run_frames(unsigned int round, unsigned int sizes)
{
	unsigned int bytes;

	if (sizes < 1 || sizes > MAX_SIZES)
		return -ERANGE;
	bytes = (round / 2 % sizes + 1) * SIZE_STEP;
	if (round % 2)
		kft_frames_odd(bytes);
	else
		kft_frames_even(bytes);
	return 0;
}
