/* Sends user space the raw bytes of a stack that keeps coming, for it to learn the layout. */
#pragma once

#include "recall.h"
#include "unwind.h"

#define PAGE_BYTES 4096
#define LESSON_TASK_BYTES (LESSON_TASK_WORDS * sizeof(u64))

/* Below a tracepoint's arguments, its program saves the frame pointer register. */
#define BYTES_BELOW_ARGUMENTS 256

/*
 * Learning a layout and its first audits cost more than this many unwindings. It must be above 1:
 * a counter that no map kept gets one hit, and must not become a layout's.
 */
#define UNWINDINGS_BEFORE_LESSON 4
/* A busy stack may need another lesson at any time, but must leave some for the rare ones. */
#define RETRY_PERIOD 64
#define LESSONS_KEPT_FOR_NEW_STACKS 1024

/* A ring of its own, so that lessons never crowd out hits. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} lessons SEC(".maps");

static __always_inline bool lesson_due(u32 times_unwound)
{
	s64 left = READ_ONCE(supply.lessons);

	if (times_unwound < UNWINDINGS_BEFORE_LESSON || left <= 0)
		return false;
	if (!(times_unwound & (times_unwound - 1)))
		return true;
	return times_unwound % RETRY_PERIOD == 0 && left > LESSONS_KEPT_FOR_NEW_STACKS;
}

/* Copies up to the end of each stack and no further, since one bad byte fails the whole read. */
static __always_inline bool copy_stacks(struct lesson *lesson, u64 start)
{
	u64 top = task_stack_top();
	u64 bytes = top - start;

	lesson->interrupt_start = start;
	lesson->interrupt_words = 0;
	if (bytes > LESSON_TASK_BYTES) {
		/* An interrupt stack's last word is where the task's stack was left. */
		bytes = PAGE_BYTES - start % PAGE_BYTES;
		if (bpf_probe_read_kernel(lesson->interrupt_stack, bytes, (void *)start))
			return false;
		lesson->interrupt_words = bytes / sizeof(u64);
		start = lesson->interrupt_stack[(lesson->interrupt_words - 1) %
						LESSON_INTERRUPT_WORDS];
		bytes = top - start;
	}
	barrier_var(bytes);
	if (bytes > LESSON_TASK_BYTES)
		return false;
	lesson->task_start = start;
	lesson->task_words = bytes / sizeof(u64);
	return !bpf_probe_read_kernel(lesson->task_stack, bytes, (void *)start);
}

static __always_inline void send_lesson(void *ctx, enum hook_kind kind, const struct walk *walk,
					u32 counter)
{
	struct lesson *lesson = bpf_ringbuf_reserve(&lessons, sizeof(*lesson), 0);
	u64 anchor = anchor_of(ctx, kind);

	if (!lesson)
		return;
	__sync_fetch_and_add(&supply.lessons, -1);
	lesson->anchor = anchor;
	lesson->frame_register = frame_register(ctx, kind);
	lesson->hook = walk->key.hook;
	lesson->counter = counter;
	lesson->generation = walk->at.generation;
	lesson->cut = walk->key.cut;
	lesson->end = walk->at.first_kept + walk->key.frames;
	lesson->interrupt_entries[0] = walk->at.interrupt_entries[0];
	lesson->interrupt_entries[1] = walk->at.interrupt_entries[1];
	if (is_kprobe_entry(kind))
		lesson->first = walk->at.first_kept;
	else if (kind == HOOK_TRACE_EVENT)
		lesson->first = 0;
	else if (kind == HOOK_FENTRY)
		lesson->first = walk->at.first_in_layout;
	else /* The frame after the program's is bpf_trace_run, which holds the arguments. */
		lesson->first = walk->at.first_in_layout + 1;

	/* The whole stack, so that user space knows how often each address belongs on it. */
	lesson->frames = get_frames(ctx, kind, lesson->frame, MAX_FRAMES);
	if (kind == HOOK_RAW_TRACEPOINT)
		anchor -= BYTES_BELOW_ARGUMENTS;
	if (lesson->frames < settings.kernel_max_frames && copy_stacks(lesson, anchor))
		bpf_ringbuf_submit(lesson, BPF_RB_FORCE_WAKEUP);
	else
		bpf_ringbuf_discard(lesson, BPF_RB_NO_WAKEUP);
}
