// SPDX-License-Identifier: MIT OR Apache-2.0
/* A function that fails for one caller and succeeds for another. */
#include <linux/delay.h>
#include <linux/errno.h>

#include "kflame_test.h"

#define MAX_DEPTH 100
#define NAP_US 1000

/* Returns -EIO - depth, or depth. It sleeps, and calls itself until the depth is 0. */
static KFT_FRAME int kft_fallible(bool fail, unsigned int depth)
{
	if (depth)
		return kft_fallible(fail, depth - 1) + (fail ? -1 : 1);
	usleep_range(NAP_US, NAP_US + 1);
	kft_leaf();
	return fail ? -EIO : 0;
}

KFT_FRAME int kft_run_fail(unsigned int round, unsigned int depth)
{
	if (depth > MAX_DEPTH)
		return -ERANGE;
	/* A return probe that damaged the result would fail the write. */
	return kft_fallible(true, depth) == -EIO - (int)depth ? 0 : -EPROTO;
}

KFT_FRAME int kft_run_succeed(unsigned int round, unsigned int depth)
{
	if (depth > MAX_DEPTH)
		return -ERANGE;
	return kft_fallible(false, depth) == depth ? 0 : -EPROTO;
}

static KFT_FRAME bool kft_lookalike(long first, long second, long third)
{
	kft_leaf();
	return first == 1 && second == 2 && third == 3;
}

KFT_FRAME int kft_run_lookalike(unsigned int round, unsigned int arg)
{
	return kft_lookalike(1, 2, 3) ? 0 : -EPROTO;
}
