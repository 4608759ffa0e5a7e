// SPDX-License-Identifier: MIT OR Apache-2.0
/* The function that tests hook. Its own count is a truth that no tracer has a part in. */
#include <linux/atomic.h>
#include <linux/export.h>

#include "kflame_test.h"

static atomic64_t calls = ATOMIC64_INIT(0);

KFT_FRAME void kft_leaf(void)
{
	atomic64_inc(&calls);
}
EXPORT_SYMBOL_GPL(kft_leaf);

u64 kft_leaf_calls(void)
{
	return atomic64_read(&calls);
}
