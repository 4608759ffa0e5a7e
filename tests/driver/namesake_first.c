// SPDX-License-Identifier: MIT OR Apache-2.0
/* One of two functions called kft_namesake; namesake_second.c has the other. */
#include "kflame_test.h"

static KFT_FRAME void kft_namesake(unsigned int round)
{
	kft_leaf();
}

KFT_FRAME int kft_run_first(unsigned int round, unsigned int arg)
{
	kft_namesake(round);
	return 0;
}
