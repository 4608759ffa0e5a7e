// SPDX-License-Identifier: MIT OR Apache-2.0
/* Callers outside the writing task: a timer, a hard interrupt and a kworker. */
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/jiffies.h>
#include <linux/timer.h>
#include <linux/version.h>
#include <linux/workqueue.h>

#include "timers.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
#define timer_delete_sync del_timer_sync
#endif
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 16, 0)
#define timer_destroy_on_stack destroy_timer_on_stack
#endif

struct kft_timer {
	struct timer_list timer;
	struct completion fired;
};

static KFT_FRAME void kft_in_timer(struct timer_list *timer)
{
	kft_leaf();
	complete(&container_of(timer, struct kft_timer, timer)->fired);
}

KFT_FRAME int kft_run_timer(unsigned int round, unsigned int arg)
{
	struct kft_timer pending;

	init_completion(&pending.fired);
	timer_setup_on_stack(&pending.timer, kft_in_timer, 0);
	mod_timer(&pending.timer, jiffies + 1);
	wait_for_completion(&pending.fired);
	timer_delete_sync(&pending.timer);
	timer_destroy_on_stack(&pending.timer);
	return 0;
}

/* It has no symbol, yet pahole 1.24 gives its prototype to its namesake in errors.c. */
static __always_inline bool kft_lookalike(unsigned int milliseconds)
{
	return milliseconds > MSEC_PER_SEC;
}

struct kft_irq {
	struct irq_work work;
	unsigned int milliseconds;
};

static KFT_FRAME void kft_in_irq(struct irq_work *work)
{
	const struct kft_irq *irq = container_of(work, struct kft_irq, work);
	const u64 end = ktime_get_ns() + irq->milliseconds * NSEC_PER_MSEC;

	/* mdelay() can be a thousand times too short in an emulator. */
	while (ktime_get_ns() < end)
		cpu_relax();
	kft_leaf();
}

KFT_FRAME int kft_run_irq(unsigned int round, unsigned int milliseconds)
{
	struct kft_irq irq = {IRQ_WORK_INIT_HARD(kft_in_irq), milliseconds};

	if (kft_lookalike(milliseconds))
		return -ERANGE;
	irq_work_queue(&irq.work);
	irq_work_sync(&irq.work);
	return 0;
}

struct kft_alarm {
	struct hrtimer timer;
	bool fired;
};

static KFT_FRAME enum hrtimer_restart kft_in_alarm(struct hrtimer *timer)
{
	kft_leaf();
	WRITE_ONCE(container_of(timer, struct kft_alarm, timer)->fired, true);
	return HRTIMER_NORESTART;
}

/* The last call before the sleep is the one that was interrupted, most likely in a probe. */
KFT_FRAME int kft_run_collide(unsigned int round, unsigned int arg)
{
	const enum hrtimer_mode mode = HRTIMER_MODE_REL_PINNED_HARD;
	struct kft_alarm alarm = {};

	kft_set_up_hrtimer(&alarm.timer, kft_in_alarm, mode);
	hrtimer_start(&alarm.timer, 500 * NSEC_PER_USEC, mode);
	while (!READ_ONCE(alarm.fired))
		kft_leaf();
	hrtimer_cancel(&alarm.timer);
	destroy_hrtimer_on_stack(&alarm.timer);
	msleep(5);
	return 0;
}

static KFT_FRAME void kft_in_work(struct work_struct *work)
{
	kft_leaf();
}

KFT_FRAME int kft_run_work(unsigned int round, unsigned int arg)
{
	struct work_struct work;

	INIT_WORK_ONSTACK(&work, kft_in_work);
	schedule_work(&work);
	flush_work(&work);
	destroy_work_on_stack(&work);
	return 0;
}
