/* Counts a hit's stack: by its layout if that is remembered, and otherwise by unwinding. */
#pragma once

#include "first_sight.h"
#include "generated.h"
#include "lesson.h"
#include "work.h"

/* A layout's first hits on each CPU are all audited. */
#define TRIAL_AUDITS 3

static __always_inline void tell(u32 *published, u32 counter)
{
	if (published)
		*published = counter;
}

static __always_inline bool publish_rows(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					 struct walk *walk)
{
	u32 bytes = sizeof(struct stack_header) + settings.value_bytes +
		    settings.depth * sizeof(struct row);
	struct stack_header *packet = bpf_ringbuf_reserve(&records, bytes, 0);
	struct walk_context context = {walk};

	if (!packet)
		return false;
	context.rows = (void *)(packet + 1) + settings.value_bytes;
	if (!unwind(ctx, kind, cpu, &context)) {
		bpf_ringbuf_discard(packet, BPF_RB_NO_WAKEUP);
		return false;
	}
	*packet = header_of(RECORD_ROWS, NO_COUNTER, &walk->key);
	if (settings.value_bytes) {
		packet->origin = walk->split.origin;
		bpf_probe_read_kernel(packet + 1, settings.value_bytes, walk->split.value);
	}
	submit(packet);
	bump(cpu->books.unwound);
	return true;
}

/* Cheaper than a random number for each hit. An interrupt can only move the audit by a few. */
static __always_inline bool is_audit_due(struct cpu_area *cpu)
{
	if (likely(--cpu->hits_before_audit >= 0))
		return false;
	cpu->hits_before_audit = random_32_bits(cpu) % settings.audit_gaps;
	return true;
}

static __always_inline void pass_audit(struct counter *counter, u32 generation)
{
	bump(counter->hits);
	counter->vouched = counter->hits - counter->unwound;
	if (counter->trusted != generation && ++counter->passes >= TRIAL_AUDITS) {
		counter->trusted = generation;
		counter->passes = 0;
	}
}

/* Layouts share what was learned about frames, so one wrong layout discredits them all. */
static __always_inline void fail_audit(struct cpu_area *cpu, struct counter *counter)
{
	counter->refuted = true;
	bump(cpu->books.audit_mismatches);
	bump(control.generation);
}

/* Counts the stack that the kernel's unwinder gives. `recalled` is under audit, if not NULL. */
static __always_inline bool count_unwound(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					  struct walk *walk, u32 recalled, u32 *published)
{
	struct walk_context context = {walk};
	bool needs_counter = published || settings.value_bytes || recalled < settings.counters;
	struct counter *counter, *audited;
	u32 id, times;

	if (!unwind(ctx, kind, cpu, &context))
		return false;
	if (!needs_counter && !walk->at.irregular && is_first_sight(walk) && publish_hit(walk)) {
		bump(cpu->books.unwound);
		return true;
	}
	id = kflame_stack(walk);
	tell(published, id);
	if (settings.value_bytes) {
		u32 split = kflame_split(walk, id);

		if (split == RING_FULL)
			return false;
		tell(published, split);
		counter = counter_of(cpu, split);
		if (counter)
			bump(counter->hits);
	}
	audited = counter_of(cpu, recalled);
	/*
	 * A name that no map took makes the stack look new, and so does dropping an interrupted
	 * walk's frames. Neither proves anything.
	 */
	if (audited && !walk->at.has_single_use_name && !walk->above_walk) {
		bump(cpu->books.audited);
		if (id == recalled) {
			pass_audit(audited, walk->at.generation);
			return true;
		}
		fail_audit(cpu, audited);
	}
	if (id == RING_FULL)
		return false;
	bump(cpu->books.unwound);
	counter = counter_of(cpu, id);
	if (!counter)
		return true;
	bump(counter->hits);
	times = __sync_fetch_and_add(&counter->unwound, 1) + 1;
	if (can_remember(kind) && !walk->at.irregular && lesson_due(times))
		send_lesson(ctx, kind, walk, id);
	return true;
}

/* What is drawn outside the stack. A worker has no user stack, so there is never need for both. */
static __always_inline u32 origin_of(void *ctx, enum hook_kind kind, bool holds_walk)
{
	u32 origin;

	if (!settings.has_origins)
		return 0;
	origin = work_origin(ctx, kind);
	if (origin || !settings.user_depth)
		return origin;
	return user_origin(ctx, holds_walk ? 0 : stack_mark(ctx, kind));
}

/* A value that this stack has not had before goes the long way, to be published. */
static __always_inline bool count_split(struct cpu_area *cpu, u32 stack, u32 origin,
					void *arguments, u32 *published)
{
	struct split_key key = {stack, origin};
	u64 failed_reads = generated_values(arguments, key.value);
	u32 *known = bpf_map_lookup_elem(&splits, &key);
	struct counter *counter = known ? counter_of(cpu, *known) : NULL;

	if (!counter)
		return false;
	bump(counter->hits);
	tell(published, *known);
	note_failed_reads(cpu, failed_reads);
	return true;
}

/* Unless it is NULL, `published` gets the counter that user space knows, or COUNTED_BY_RECORD. */
static __always_inline bool count_stack(void *ctx, enum hook_kind kind, u32 hook,
					struct cpu_area *cpu, void *arguments, u32 *published)
{
	/* In memory, which leaves a register for the layout's walk. */
	volatile u32 hook_if_unwound = hook;
	u32 recalled = NO_COUNTER;
	struct walk *walk;
	bool counted;

	if (can_remember(kind)) {
		u32 generation = READ_ONCE(control.generation);
		struct counter *counter;

		recalled = recall(ctx, kind, hook, generation);
		tell(published, recalled);
		counter = counter_of(cpu, recalled);
		if (likely(counter && counter->trusted == generation && !is_audit_due(cpu)) &&
		    (!settings.value_bytes ||
		     count_split(cpu, recalled, origin_of(ctx, kind, false), arguments,
				 published))) {
			bump(counter->hits);
			return true;
		}
	}

	walk = begin_walk(ctx, kind, hook_if_unwound, cpu);
	if (!walk)
		return false;
	if (settings.value_bytes) {
		u32 origin = origin_of(ctx, kind, true);

		if (origin == USER_STACK_LOST) {
			end_walk(walk, cpu, false);
			return false;
		}
		walk->split = (struct split_key){.origin = origin};
		note_failed_reads(cpu, generated_values(arguments, walk->split.value));
	}
	counted = settings.rows ? publish_rows(ctx, kind, cpu, walk)
				: count_unwound(ctx, kind, cpu, walk, recalled, published);
	end_walk(walk, cpu, counted);
	return counted;
}
