// SPDX-License-Identifier: MIT OR Apache-2.0
/* Calls with a known number of page faults and context switches. */
#include <linux/errno.h>
#include <linux/moduleparam.h>
#include <linux/sched.h>
#include <linux/timekeeping.h>
#include <linux/uaccess.h>
#include <linux/wait.h>

#include "kflame_test.h"

#define MAX_FAULTS 1000
#define TOLL_SWITCHES 3
#define WAITER_SWITCHES 5
#define RARITY 100
#define UNIT_NS 100000

static DECLARE_WAIT_QUEUE_HEAD(gate);
static unsigned int releases;
static atomic_t waiting = ATOMIC_INIT(0);
module_param_named(waiting, waiting.counter, int, 0444);
static atomic_t extra_switches = ATOMIC_INIT(0);
module_param_named(extra_switches, extra_switches.counter, int, 0444);
/* With those just before and after the call, which may lie on either side of a hook. */
static atomic_t outer_switches = ATOMIC_INIT(0);
module_param_named(outer_switches, outer_switches.counter, int, 0444);

/* Nothing is mapped at address 0, so each read faults exactly once. */
static KFT_FRAME void kft_fault(unsigned int faults)
{
	char byte;

	while (faults--)
		if (!get_user(byte, (char __user *)NULL))
			return;
}

static __always_inline unsigned long kft_switches(void)
{
	return READ_ONCE(current->nvcsw) + READ_ONCE(current->nivcsw);
}

/* Goes by the scheduler's count, since a task may be preempted, or woken before it has slept. */
static __always_inline void kft_sleep_until(unsigned long switches)
{
	while (kft_switches() < switches)
		schedule_timeout_uninterruptible(1);
	/* One call of schedule() switches again if the task is preempted as it wakes. */
	atomic_add(kft_switches() - switches, &extra_switches);
}

static KFT_FRAME void kft_toll(unsigned int faults)
{
	const unsigned long before = kft_switches();

	kft_fault(faults);
	kft_sleep_until(before + TOLL_SWITCHES);
	kft_leaf();
}

KFT_FRAME int kft_run_toll(unsigned int round, unsigned int faults)
{
	const unsigned long before = kft_switches();

	if (faults > MAX_FAULTS)
		return -ERANGE;
	kft_toll(faults);
	atomic_add(kft_switches() - before - TOLL_SWITCHES, &outer_switches);
	return 0;
}

static KFT_FRAME int kft_waiter(void)
{
	const unsigned long before = kft_switches();
	const unsigned int seen = READ_ONCE(releases);
	int err;

	kft_fault(1);
	atomic_inc_return(&waiting);
	err = wait_event_killable(gate, READ_ONCE(releases) != seen);
	atomic_dec(&waiting);
	kft_fault(1);
	kft_sleep_until(before + WAITER_SWITCHES);
	kft_leaf();
	return err;
}

KFT_FRAME int kft_run_wait(unsigned int round, unsigned int arg)
{
	const unsigned long before = kft_switches();
	const int err = kft_waiter();

	atomic_add(kft_switches() - before - WAITER_SWITCHES, &outer_switches);
	return err;
}

KFT_FRAME int kft_run_release(unsigned int round, unsigned int arg)
{
	WRITE_ONCE(releases, releases + 1);
	wake_up_all(&gate);
	kft_leaf();
	return 0;
}

static KFT_FRAME void kft_rarely_costly(unsigned int round, unsigned int faults)
{
	if (round % RARITY == RARITY - 1)
		kft_fault(faults);
	kft_leaf();
}

KFT_FRAME int kft_run_rare(unsigned int round, unsigned int faults)
{
	if (faults > MAX_FAULTS)
		return -ERANGE;
	kft_rarely_costly(round, faults);
	return 0;
}

/* Takes its cost in both page faults and time, so that either leads to the same function. */
static __always_inline void kft_spend(unsigned int units)
{
	const u64 end = ktime_get_ns() + units * UNIT_NS;
	char byte;

	while (units--)
		if (!get_user(byte, (char __user *)NULL))
			return;
	/* Not udelay(), which is only as good as its calibration. */
	while (ktime_get_ns() < end)
		cpu_relax();
}

static KFT_FRAME void kft_culprit(void)
{
	kft_spend(40);
	kft_leaf();
}

static KFT_FRAME void kft_bystander(void)
{
	kft_spend(1);
}

static KFT_FRAME void kft_level3(void)
{
	kft_bystander();
	kft_culprit();
}

static KFT_FRAME void kft_level2(void (*next)(void))
{
	next();
	kft_bystander();
}

static KFT_FRAME void kft_level1(void)
{
	kft_bystander();
	kft_level2(kft_level3);
}

KFT_FRAME int kft_run_culprit(unsigned int round, unsigned int arg)
{
	kft_level1();
	kft_bystander();
	return 0;
}
