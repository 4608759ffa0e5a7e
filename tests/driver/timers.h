// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef KFT_TIMERS_H
#define KFT_TIMERS_H

#include <linux/hrtimer.h>
#include <linux/version.h>

#include "kflame_test.h"

/* For one that lies on the stack. */
static inline void kft_set_up_hrtimer(struct hrtimer *timer,
				      enum hrtimer_restart (*function)(struct hrtimer *),
				      enum hrtimer_mode mode)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
	hrtimer_init_on_stack(timer, CLOCK_MONOTONIC, mode);
	timer->function = function;
#else
	hrtimer_setup_on_stack(timer, function, CLOCK_MONOTONIC, mode);
#endif
}

#endif
