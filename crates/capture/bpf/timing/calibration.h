/*
 * No program can time the kernel's way into it and out again. So before a run, these two time a
 * function that does next to nothing, while user space times the system call around it.
 */
#pragma once

#include "hooks/hooks.h"
#include "timing/shared.h"

struct calibration calibration SEC(".data.calibration");

static __always_inline int calibrate(bool returns)
{
	u64 began, now;

	if (visible_tgid() != scope.own_pid)
		return 0;
	began = bpf_ktime_get_ns();
	if (returns) {
		calibration.measured_ns += began - calibration.entered_ns;
		calibration.calls++;
	}
	now = bpf_ktime_get_ns();
	calibration.in_programs_ns += now - began;
	calibration.entered_ns = now;
	return 0;
}

/* These use no context, so they are loaded as fentry and fexit too. */
SEC("kprobe")
int kflame_cal_in(void *ctx)
{
	return calibrate(false);
}

SEC("kprobe")
int kflame_cal_out(void *ctx)
{
	return calibrate(true);
}

SEC("kprobe")
int kflame_cal_both(void *ctx, u32 hook, u64 verdict, u64 *cookie, bool returns)
{
	return calibrate(returns);
}
