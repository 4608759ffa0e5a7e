// SPDX-License-Identifier: MIT OR Apache-2.0
/* Errors that are born in known places, and reach the write by different ways. */
#include <linux/err.h>

#include "kflame_test.h"

/* Keeps the compiler from knowing, or merging, what happens around it. */
static volatile int steps;

static KFT_FRAME int kft_validate(unsigned int way)
{
	if (way == 1) /* the first check */
		return -EINVAL;
	steps++;
	if (way == 2) /* the second check */
		return -EINVAL;
	steps++;
	if (way == 3) /* the third check */
		return -EINVAL;
	return 0;
}

static KFT_FRAME int kft_optional(void)
{
	return -EINVAL;
}

static KFT_FRAME int kft_handles(unsigned int way)
{
	if (!kft_optional())
		steps++;
	return way == 4 ? -EINVAL : 0;
}

static KFT_FRAME void *kft_lookup(unsigned int way)
{
	return way == 5 ? NULL : (void *)&steps;
}

static KFT_FRAME void *kft_claim(unsigned int way)
{
	return way == 6 ? ERR_PTR(-EBUSY) : (void *)&steps;
}

static KFT_FRAME long kft_open(unsigned int way)
{
	if (!kft_lookup(way))
		return -ENODEV;
	return PTR_ERR_OR_ZERO(kft_claim(way));
}

static KFT_FRAME int kft_read_register(unsigned int way)
{
	return way == 7 ? -ETIMEDOUT : 0;
}

/* GCC makes a clone of it for the constant. */
static noinline int kft_in_clone(unsigned int limit, unsigned int way)
{
	steps += limit;
	return way == limit ? -E2BIG : 0;
}

/* As dev_err_probe does. */
static KFT_FRAME int kft_complain(const char *what, int err)
{
	steps++;
	return err;
}

static KFT_FRAME int kft_start(unsigned int way)
{
	return way >= 9 ? -ENOSPC : 0;
}

static KFT_FRAME int kft_undo(void)
{
	return -ENOSPC;
}

static KFT_FRAME int kft_set_up(unsigned int way)
{
	int err = kft_validate(way) ?: kft_handles(way) ?: kft_open(way);

	if (err)
		return err;
	if (kft_read_register(way))
		return -EIO;
	err = kft_in_clone(8, way);
	if (err)
		return err;
	err = kft_start(way);
	if (way == 9)
		return kft_complain("start", err);
	if (err)
		kft_undo();
	return err;
}

static int (*volatile set_up)(unsigned int way) = kft_set_up;

KFT_FRAME int kft_run_refuse(unsigned int round, unsigned int way)
{
	return set_up(way);
}
