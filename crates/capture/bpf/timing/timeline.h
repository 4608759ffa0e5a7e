/* The flight recorder: every outermost call keeps a timeline, and only a slow one sends it. */
#pragma once

#include "common/scope.h"
#include "common/state.h"
#include "timing/threads.h"

struct timeline {
	struct timeline_header header;
	struct mark marks[MAX_MARKS];
	/* The outermost call was, or one in an interrupt that broke into it. */
	u64 is_slow;
};

/* By thread slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct timeline);
} timelines SEC(".maps");

static __always_inline struct timeline *timeline_at(u32 slot)
{
	return timing.timelines ? bpf_map_lookup_elem(&timelines, &slot) : NULL;
}

static __always_inline void restart_timeline(u32 slot)
{
	struct timeline *timeline = timeline_at(slot);

	if (timeline)
		timeline->header.marks = timeline->is_slow = 0;
}

static __always_inline void note_if_slow(u32 slot, u64 wall_ns)
{
	struct timeline *timeline = timeline_at(slot);

	if (timeline && wall_ns > timing.slower_than_ns)
		timeline->is_slow = true;
}

/* At the time of the last pause. The count goes on past the end, which shows that it was cut. */
static __always_inline void mark(u32 slot, struct thread *thread, enum mark_kind kind, u32 hook)
{
	struct timeline *timeline = timeline_at(slot);
	u64 index;

	if (!timeline || thread->skipped)
		return;
	index = timeline->header.marks++;
	barrier_var(index);
	if (index < MAX_MARKS)
		timeline->marks[index] = (struct mark){thread->resumed[MEASURE_WALL], kind, hook};
}

__noinline int kflame_send_timeline(u32 slot)
{
	struct thread *thread = thread_at(slot);
	struct timeline *timeline = timeline_at(slot);
	u64 marks;

	if (!thread || !timeline || !timeline->is_slow)
		return 0;
	timeline->header.kind = RECORD_TIMELINE;
	timeline->header.pid = visible_tgid();
	timeline->header.tid = visible_tid();
	timeline->header.end_ns = thread->resumed[MEASURE_WALL];
	bpf_get_current_comm(timeline->header.comm, sizeof(timeline->header.comm));
	marks = timeline->header.marks;
	barrier_var(marks);
	if (marks > MAX_MARKS)
		marks = MAX_MARKS;
	if (bpf_ringbuf_output(&records, timeline,
			       sizeof(timeline->header) + marks * sizeof(struct mark),
			       settings.urgent ? BPF_RB_FORCE_WAKEUP : wakeup_flags()))
		bump(serials.lost_events);
	return 0;
}
