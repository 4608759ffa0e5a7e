/* Prints the call chain by libgcc's DWARF unwinder, for comparison with a trace's. */
#pragma once

#include <linux/sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#define FUNCTION __attribute__((noipa))
/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")
#define CHECK(condition) ((condition) ? (void)0 : _exit(__LINE__))

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *frame, void *unused)
{
	int was_interrupted;
	unsigned long address = _Unwind_GetIPInfo(frame, &was_interrupted);

	if (address)
		dprintf(1, " %lx,%d", address, was_interrupted);
	return _URC_NO_REASON;
}

/*
 * Prints the tid, and each frame from this one outwards. Unwinding takes too many instructions to
 * step, so a copy of the process does it, which has the same stack and is not traced.
 */
FUNCTION static void checkpoint(void)
{
	long tid = syscall(SYS_gettid);
	long copy = syscall(SYS_clone, CLONE_UNTRACED, 0, 0, 0, 0);
	int status;

	if (copy == 0) {
		dprintf(1, "%ld", tid);
		_Unwind_Backtrace(print_frame, NULL);
		dprintf(1, "\n");
		_exit(0);
	}
	CHECK(syscall(SYS_wait4, copy, &status, __WALL, 0) == copy && status == 0);
}
