/* Counts a hit's stack: at once if it is a known one, and otherwise by unwinding. */
#pragma once

#include "stack/first_sight.h"
#include "common/generated.h"
#include "hooks/per_kind.h"
#include "stack/recall.h"
#include "stack/remember.h"
#include "stack/work.h"

/* Otherwise a stack's first hit may go out as a record, and get no counter. */
#ifndef NEEDS_COUNTERS
#define NEEDS_COUNTERS false
#endif

/* A profile has no negative values, so those count as 0. */
static __always_inline u64 weight_of(const struct operands *operands, struct cpu_area *cpu)
{
	if ((s64)operands->weight >= 0)
		return operands->weight;
	if (cpu)
		bump(cpu->stats.negative_weights);
	return 0;
}

/* What goes wrong is counted, unless `cpu` is NULL. */
static __noinline u64 kflame_weigh(void *arguments, struct cpu_area *cpu)
{
	struct operands operands = {};
	u64 failed_reads = generated_operands(arguments, &operands);

	if (cpu)
		note_failed_reads(cpu, failed_reads);
	return weight_of(&operands, cpu);
}

#define stack_values(arguments, buffer)                                                            \
	(settings.values_at_return ? 0 : generated_values(arguments, buffer))

static __always_inline bool publish_rows(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					 struct walk *walk, u64 start)
{
	u32 bytes = sizeof(struct stack_header) + settings.value_bytes +
		    settings.depth * sizeof(struct row);
	struct stack_header *packet = bpf_ringbuf_reserve(&records, bytes, 0);
	struct walk_context context = {walk};

	if (!packet)
		return false;
	context.rows = (void *)(packet + 1) + settings.value_bytes;
	if (!unwind(ctx, kind, cpu, &context, start)) {
		bpf_ringbuf_discard(packet, BPF_RB_NO_WAKEUP);
		return false;
	}
	*packet = header_of(RECORD_ROWS, NO_COUNTER, &walk->key);
	packet->weight = walk->weight;
	if (settings.value_bytes) {
		packet->origin = walk->split.origin;
		bpf_probe_read_kernel(packet + 1, settings.value_bytes, walk->split.value);
	}
	submit(packet);
	return true;
}

/* `recalled` is the counter that the table of known stacks gave, if any. */
static __always_inline u32 count_unwound(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					 struct walk *walk, u64 start, u32 recalled)
{
	struct walk_context context = {walk};
	u64 *counter;
	u32 id;

	if (!unwind(ctx, kind, cpu, &context, start))
		return RING_FULL;
	if (!NEEDS_COUNTERS && !settings.value_bytes && recalled >= settings.counters &&
	    !walk->at.irregular && is_first_sight(walk) && publish_hit(walk))
		return COUNTED_BY_RECORD;
	id = kflame_stack(walk);
	/* A name that no map took makes the stack look new, which proves nothing. */
	if (settings.remember && walk->source != FROM_KERNEL && !walk->at.has_single_use_name) {
		if (recalled < settings.counters && id != recalled)
			fail_audit(cpu);
		else if (id != recalled && walk->was_known && !walk->at.irregular)
			kflame_remember(walk, id);
	}
	if (settings.value_bytes)
		id = kflame_split(walk, id);
	counter = counter_of(cpu, id);
	if (counter)
		bump(*counter);
	return id;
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

/* NO_COUNTER for a value that this stack has not had before, which must be published. */
static __noinline u32 kflame_count_split(struct cpu_area *cpu, u32 stack, u32 origin,
					 void *arguments)
{
	struct split_key key = {stack, origin};
	u64 failed_reads = stack_values(arguments, key.value);
	u32 *known = bpf_map_lookup_elem(&splits, &key), id = known ? *known : NO_COUNTER;
	u64 *counter = counter_of(cpu, id);

	if (!counter)
		return NO_COUNTER;
	bump(*counter);
	note_failed_reads(cpu, failed_reads);
	return id;
}

static __always_inline u32 count_slowly(enum hook_kind kind, void *ctx, u32 hook, void *arguments,
					u64 start, u32 recalled)
{
	struct cpu_area *cpu = this_cpu();
	struct walk *walk;
	u32 id;

	if (!cpu)
		return RING_FULL;
	if (settings.value_bytes && recalled < settings.counters && --cpu->hits_before_audit >= 0) {
		id = kflame_count_split(cpu, recalled, origin_of(ctx, kind, false), arguments);
		if (id != NO_COUNTER)
			return id;
	}
	walk = begin_walk(ctx, kind, hook, cpu);
	if (!walk)
		return RING_FULL;
	if (settings.value_bytes) {
		u32 origin = origin_of(ctx, kind, true);

		__builtin_memset(&walk->split, 0, sizeof(walk->split));
		walk->split.origin = origin;
		if (origin == USER_STACK_LOST) {
			end_walk(walk, cpu, false);
			return RING_FULL;
		}
		note_failed_reads(cpu, stack_values(arguments, walk->split.value));
	}
	if (settings.weighs && !NEEDS_COUNTERS)
		walk->weight = kflame_weigh(arguments, NULL);
	if (settings.rows)
		id = publish_rows(ctx, kind, cpu, walk, start) ? COUNTED_BY_RECORD : RING_FULL;
	else
		id = count_unwound(ctx, kind, cpu, walk, start, recalled);
	if (id != RING_FULL)
		count_source(cpu, walk);
	end_walk(walk, cpu, id != RING_FULL);
	return id;
}

/* Apart, it leaves all the registers to a known stack. */
DEFINE_FOR_EACH_KIND(count_slowly, (void *ctx, u32 hook, void *arguments, u64 start, u32 recalled),
		     ctx, hook, arguments, start, recalled)

/*
 * Returns the counter that user space knows, COUNTED_BY_RECORD, or RING_FULL for a hit that has
 * been counted as lost or missed.
 */
static __always_inline u32 count_stack(void *ctx, enum hook_kind kind, u32 hook,
				       struct cpu_area *cpu, void *arguments)
{
	u64 start = start_of(kind, arguments);
	u64 recalled = settings.remember ? recall(ctx, kind, hook, start) : NO_COUNTER;

	barrier_var(recalled);
	/* An audit that falls due stays so. */
	if (!settings.value_bytes && likely(recalled < settings.counters) &&
	    likely(--cpu->hits_before_audit >= 0)) {
		bump(((u64 *)(cpu + 1))[recalled]);
		return recalled;
	}
	return CALL_FOR_KIND(count_slowly, ctx, hook, arguments, start, recalled);
}
