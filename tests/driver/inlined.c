// SPDX-License-Identifier: MIT OR Apache-2.0
/* Callers that leave no frame, so that only DWARF knows of them. */
#include "kflame_test.h"

static __always_inline void kft_inlined_inner(void)
{
	kft_leaf();
}

static __always_inline void kft_inlined_outer(void)
{
	kft_inlined_inner();
}

KFT_FRAME int kft_run_inlined(unsigned int round, unsigned int arg)
{
	kft_inlined_outer();
	kft_leaf();
	return 0;
}
