// SPDX-License-Identifier: MIT OR Apache-2.0
/* Callers in the writing task: a plain chain, recursion and a sleep. */
#include <linux/delay.h>
#include <linux/errno.h>

#include "kflame_test.h"

/* Well past the 127 frames that BPF unwinds, and well within a kernel stack. */
#define MAX_DEPTH 200
#define MAX_SLEEP_US 1000000

static KFT_FRAME void kft_chain_inner(void)
{
	kft_leaf();
}

static KFT_FRAME void kft_chain_middle(void)
{
	kft_chain_inner();
}

static KFT_FRAME void kft_chain_outer(void)
{
	kft_chain_middle();
}

KFT_FRAME int kft_run_chain(unsigned int round, unsigned int arg)
{
	kft_chain_outer();
	return 0;
}

static KFT_FRAME void kft_recurse(unsigned int depth)
{
	if (depth > 1)
		kft_recurse(depth - 1);
	else
		kft_leaf();
}

KFT_FRAME int kft_run_recurse(unsigned int round, unsigned int depth)
{
	if (depth < 1 || depth > MAX_DEPTH)
		return -ERANGE;
	kft_recurse(depth);
	return 0;
}

static KFT_FRAME void kft_sleeper(unsigned int microseconds)
{
	usleep_range(microseconds, microseconds + 1);
	kft_leaf();
}

KFT_FRAME int kft_run_sleep(unsigned int round, unsigned int microseconds)
{
	if (microseconds > MAX_SLEEP_US)
		return -ERANGE;
	kft_sleeper(microseconds);
	return 0;
}
