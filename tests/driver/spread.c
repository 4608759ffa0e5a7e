// SPDX-License-Identifier: MIT OR Apache-2.0
/* Up to 65,536 distinct stacks: eight frames spell a number in base 4, lowest digit outermost. */
#include <linux/errno.h>

#include "kflame_test.h"

#define DIGITS 8
#define MAX_STACKS (1 << (2 * DIGITS))

typedef void digit_fn(unsigned int rest, unsigned int digits_left);

static digit_fn *const digits[4];

#define DEFINE_DIGIT(name)                                                                         \
	static KFT_FRAME void name(unsigned int rest, unsigned int digits_left)                    \
	{                                                                                          \
		if (digits_left)                                                                   \
			digits[rest % 4](rest / 4, digits_left - 1);                               \
		else                                                                               \
			kft_leaf();                                                                \
	}

DEFINE_DIGIT(kft_digit0)
DEFINE_DIGIT(kft_digit1)
DEFINE_DIGIT(kft_digit2)
DEFINE_DIGIT(kft_digit3)

static digit_fn *const digits[4] = {kft_digit0, kft_digit1, kft_digit2, kft_digit3};

static __always_inline int kft_spread(unsigned int round, unsigned int stacks)
{
	unsigned int number;

	if (stacks < 1 || stacks > MAX_STACKS)
		return -ERANGE;
	number = round % stacks;
	digits[number % 4](number / 4, DIGITS - 1);
	return 0;
}

KFT_FRAME int kft_run_spread(unsigned int round, unsigned int stacks)
{
	return kft_spread(round, stacks);
}

KFT_FRAME int kft_run_respread(unsigned int round, unsigned int stacks)
{
	return kft_spread(round, stacks);
}
