// SPDX-License-Identifier: MIT OR Apache-2.0
/* Arguments that are not simply one to a register. */
#include "kflame_test.h"

/* The calling convention leaves the upper half of a narrow argument's register undefined. */
#define DIRTY(value) (0xdeadbeef00000000 | (u32)(value))

typedef void registers_fn(u64, u64, u64, u64, u64, u64);

struct kft_pair {
	long left;
	long right;
};

static KFT_FRAME void kft_args_narrow(s8 tiny, u8 byte, s16 small, int number, u32 large, bool flag)
{
	kft_leaf();
}

KFT_FRAME int kft_run_narrow(unsigned int round, unsigned int arg)
{
	registers_fn *narrow = (void *)kft_args_narrow;

	narrow(DIRTY(-3), DIRTY(250), DIRTY(-300), DIRTY(-70000), DIRTY(4000000000), DIRTY(true));
	return 0;
}

static KFT_FRAME long kft_args_many(long one, long two, long three, long four, long five, long six,
				    int seven, long eight)
{
	kft_leaf();
	return one + eight;
}

KFT_FRAME int kft_run_many(unsigned int round, unsigned int arg)
{
	kft_args_many(1, 2, 3, 4, 5, 6, -7, 8);
	return 0;
}

static KFT_FRAME void kft_args_pair(struct kft_pair pair, int number)
{
	kft_leaf();
}

KFT_FRAME int kft_run_pair(unsigned int round, unsigned int arg)
{
	kft_args_pair((struct kft_pair){11, 22}, 33);
	return 0;
}

/* GCC drops the constant argument in a clone, so `round` moves to the first register. */
static noinline void kft_cloned(unsigned int limit, unsigned int round)
{
	if (round != limit)
		kft_leaf();
}

KFT_FRAME int kft_run_clone(unsigned int round, unsigned int arg)
{
	kft_cloned(~0U, round);
	return 0;
}
