// SPDX-License-Identifier: MIT OR Apache-2.0
/* Locks that one task holds for long, while another wants them for a moment. */
#include <linux/delay.h>
#include <linux/ktime.h>
#include <linux/mutex.h>
#include <linux/rwsem.h>
#include <linux/spinlock.h>

#include "kflame_test.h"

#define MOST_MILLISECONDS 1000

static DEFINE_MUTEX(kft_mutex);
static DECLARE_RWSEM(kft_rwsem);
/* The first waiter for a plain spin lock passes no tracepoint, and guests have only two CPUs. */
static DEFINE_RWLOCK(kft_rwlock);

static KFT_FRAME void kft_spin_for(unsigned int milliseconds)
{
	const u64 end = ktime_get_ns() + milliseconds * NSEC_PER_MSEC;

	while (ktime_get_ns() < end)
		cpu_relax();
}

/* Runs `hold` with the lock held, and then lets a waiter have it. */
#define DEFINE_HOG(name, lock, hold, unlock)                                                       \
	KFT_FRAME int kft_run_##name(unsigned int round, unsigned int milliseconds)                \
	{                                                                                          \
		if (milliseconds > MOST_MILLISECONDS)                                              \
			return -ERANGE;                                                            \
		lock;                                                                              \
		hold(milliseconds);                                                                \
		unlock;                                                                            \
		msleep(1);                                                                         \
		return 0;                                                                          \
	}

DEFINE_HOG(hog, mutex_lock(&kft_mutex), msleep, mutex_unlock(&kft_mutex))
DEFINE_HOG(busyhog, mutex_lock(&kft_mutex), kft_spin_for, mutex_unlock(&kft_mutex))
DEFINE_HOG(writehog, down_write(&kft_rwsem), msleep, up_write(&kft_rwsem))
DEFINE_HOG(spinhog, write_lock(&kft_rwlock), kft_spin_for, write_unlock(&kft_rwlock))

KFT_FRAME int kft_run_contend(unsigned int round, unsigned int arg)
{
	mutex_lock(&kft_mutex);
	mutex_unlock(&kft_mutex);
	down_read(&kft_rwsem);
	up_read(&kft_rwsem);
	read_lock(&kft_rwlock);
	read_unlock(&kft_rwlock);
	usleep_range(500, 600);
	return 0;
}
