/* Calls the kernel's unwinder without harming it, and mends the top of what it gives. */
#pragma once

#include "stack/first_frame.h"

/* A program's frames and its trampoline's come before the hooked address. */
#define MAX_PROBE_FRAMES 5

/*
 * The kernel unwinds into a buffer of the CPU's, behind a recursion count that is not atomic.
 * Not every kernel turns preemption off for that (6.18.15 does not). Then tasks get one another's
 * stacks, and a count that is left above 0 empties all call chains until a reboot.
 */
static __always_inline long get_stack(void *ctx, void *buffer, u32 size, u64 flags)
{
	long bytes;

	if (!settings.preemptible || !settings.has_preempt_kfuncs)
		return bpf_get_stack(ctx, buffer, size, flags);
	bpf_preempt_disable();
	bytes = bpf_get_stack(ctx, buffer, size, flags);
	bpf_preempt_enable();
	return bytes;
}

/* Where the frame that stands for the hook itself lies, or 0 if there is none. */
static __always_inline u64 hooked_address(void *ctx, enum hook_kind kind)
{
	if (is_kprobe_entry(kind))
		return INSTRUCTION_POINTER((struct pt_regs *)ctx);
	return kind == HOOK_FENTRY ? bpf_get_func_ip(ctx) : 0;
}

/*
 * A frame-pointer unwinder misses the caller of a function that has not yet pushed its frame. The
 * hooked address is not wanted, so the caller takes its place.
 */
static __always_inline u64 restore_caller(void *ctx, enum hook_kind kind, u64 start, u64 *raw,
					  u64 frames)
{
	u64 hooked = hooked_address(ctx, kind), caller = caller_of(ctx, kind, start);

	if (!caller)
		return frames;
#pragma unroll
	for (int i = 0; i < (kind == HOOK_FENTRY ? MAX_PROBE_FRAMES : 1); i++) {
		if (raw[i] - hooked <= MAX_ENTRY_BYTES) {
			raw[i] = caller;
			return frames;
		}
	}
	if (kind == HOOK_FENTRY)
		return frames;
		/* From 6.14 until fixes in 6.18, x86's kprobe-multi leaves the hooked address out
		 * too. */
#pragma nounroll
	for (int i = MAX_FRAMES; i > 0; i--)
		WRITE_ONCE(raw[i], raw[i - 1]);
	raw[0] = caller;
	return frames + 1;
}

/* Inlined, since each BPF function on the way would be one more frame to unwind. */
static __always_inline long get_frames(void *ctx, enum hook_kind kind, u64 start, u64 *raw,
				       u64 limit)
{
	long bytes;

	barrier_var(limit);
	if (limit > MAX_FRAMES)
		limit = MAX_FRAMES;
	bytes = get_stack(ctx, raw, limit * sizeof(u64), 0);
	/* Before 6.12, a system call's event has only the user's registers to unwind from. */
	if (kind == HOOK_TRACE_EVENT && !bytes)
		bytes = bpf_get_task_stack(bpf_get_current_task_btf(), raw, limit * sizeof(u64), 0);
	if (bytes <= 0)
		return bytes;
	if (settings.frame_pointers && (is_kprobe_entry(kind) || kind == HOOK_FENTRY) &&
	    !generated_is_inside())
		return restore_caller(ctx, kind, start, raw, (u64)bytes / sizeof(u64));
	/* Some kernels give an event's first frame twice. One with no name is dropped as the
	 * probe's. */
	if (kind == HOOK_TRACE_EVENT && raw[0] == raw[1])
		raw[0] = 1;
	return (u64)bytes / sizeof(u64);
}
