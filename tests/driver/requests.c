// SPDX-License-Identifier: MIT OR Apache-2.0
/* Requests that begin in one place and end in another, and work that is left for later. */
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/sched.h>
#include <linux/workqueue.h>

#include "timers.h"

static KFT_FRAME void kft_submit(unsigned int tag, unsigned int bytes)
{
	kft_leaf();
}

static KFT_FRAME void kft_finish(unsigned int done)
{
	barrier();
}

KFT_FRAME int kft_run_submit(unsigned int round, unsigned int first)
{
	kft_submit(first + round, 512 << round % 2);
	return 0;
}

KFT_FRAME int kft_run_finish(unsigned int round, unsigned int first)
{
	kft_finish(first + round);
	return 0;
}

/* Each task has a tag of its own. */
KFT_FRAME int kft_run_request(unsigned int round, unsigned int microseconds)
{
	kft_submit(current->pid, 512);
	if (microseconds)
		usleep_range(microseconds, microseconds + 1);
	kft_finish(current->pid);
	return 0;
}

static DECLARE_COMPLETION(done);

static KFT_FRAME void kft_deferred(void)
{
	kft_leaf();
	complete(&done);
}

static KFT_FRAME void kft_in_delayed(struct work_struct *work)
{
	kft_deferred();
}

static DECLARE_DELAYED_WORK(delayed, kft_in_delayed);

KFT_FRAME int kft_run_delayed(unsigned int round, unsigned int arg)
{
	schedule_delayed_work(&delayed, 2);
	wait_for_completion(&done);
	flush_delayed_work(&delayed);
	return 0;
}

static KFT_FRAME void kft_in_tasklet(struct tasklet_struct *tasklet)
{
	kft_deferred();
}

static DECLARE_TASKLET(tasklet, kft_in_tasklet);

KFT_FRAME int kft_run_tasklet(unsigned int round, unsigned int arg)
{
	tasklet_schedule(&tasklet);
	wait_for_completion(&done);
	tasklet_kill(&tasklet);
	return 0;
}

struct kft_periodic {
	struct hrtimer timer;
	unsigned int left;
};

static KFT_FRAME enum hrtimer_restart kft_in_periodic(struct hrtimer *timer)
{
	if (!--container_of(timer, struct kft_periodic, timer)->left) {
		kft_deferred();
		return HRTIMER_NORESTART;
	}
	kft_leaf();
	hrtimer_forward_now(timer, NSEC_PER_MSEC);
	return HRTIMER_RESTART;
}

KFT_FRAME int kft_run_periodic(unsigned int round, unsigned int times)
{
	struct kft_periodic periodic = {.left = times};

	if (!times)
		return -ERANGE;
	kft_set_up_hrtimer(&periodic.timer, kft_in_periodic, HRTIMER_MODE_REL);
	hrtimer_start(&periodic.timer, 5 * NSEC_PER_MSEC, HRTIMER_MODE_REL);
	wait_for_completion(&done);
	hrtimer_cancel(&periodic.timer);
	destroy_hrtimer_on_stack(&periodic.timer);
	return 0;
}

static KFT_FRAME void kft_in_relay(struct work_struct *work)
{
	schedule_delayed_work(&delayed, 0);
}

static DECLARE_WORK(relay, kft_in_relay);

KFT_FRAME int kft_run_relay(unsigned int round, unsigned int arg)
{
	schedule_work(&relay);
	wait_for_completion(&done);
	flush_work(&relay);
	flush_delayed_work(&delayed);
	return 0;
}
