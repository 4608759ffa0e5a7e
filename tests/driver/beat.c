// SPDX-License-Identifier: MIT OR Apache-2.0
/* Work that is locked to the clock's phase, so that a timer of the same period meets one spot. */
#include <linux/errno.h>
#include <linux/ktime.h>
#include <linux/math64.h>

#include "kflame_test.h"

#define MAX_PERIOD_US 100000

/* Spins while the clock is in these quarters of its period. */
static __always_inline void kft_spin(u32 period_ns, u32 from, u32 below)
{
	u32 phase;

	do
		div_u64_rem(ktime_get_ns(), period_ns, &phase);
	while (phase * 4 >= from * period_ns && phase * 4 < below * period_ns);
}

static KFT_FRAME void kft_beat_first(u32 period_ns)
{
	kft_spin(period_ns, 0, 1);
}

static KFT_FRAME void kft_beat_second(u32 period_ns)
{
	kft_spin(period_ns, 1, 2);
}

static KFT_FRAME void kft_beat_rest(u32 period_ns)
{
	kft_spin(period_ns, 2, 4);
}

KFT_FRAME int kft_run_beat(unsigned int round, unsigned int period_us)
{
	const u32 period_ns = period_us * NSEC_PER_USEC;

	if (!period_us || period_us > MAX_PERIOD_US)
		return -ERANGE;
	kft_beat_first(period_ns);
	kft_beat_second(period_ns);
	kft_beat_rest(period_ns);
	kft_leaf();
	return 0;
}
