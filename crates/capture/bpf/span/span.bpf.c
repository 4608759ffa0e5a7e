/* Joins a hit of one hook with a later hit of another by a key, and charges the first one's stack.
 */
#define NEEDS_COUNTERS true
#define IGNORES_OWN_WORK spans.ignores_own_work
#define takes_as_no_hit deals_with

#include "stack/count_stack.h"
#include "common/histogram.h"
#include "span/blame.h"
#include "timing/shared.h"

static __always_inline bool deals_with(void *ctx, enum hook_kind kind, u32 hook, u64 verdict,
				       void *arguments);

#include "hooks/hooks.h"
#include "hooks/returns.h"

#define ALL_SPARES 3

/* Unlike `control.counting`, it may stay on for a while after spans have ceased to begin. */
u32 spans_can_end SEC(".data.ending");

/* One hook's call for each key of an array */
struct each_key {
	struct operands operands;
	u64 first;
	u32 counter;
	u32 has_failed;
};

static __always_inline bool has_key_unread(const struct operands *operands)
{
	return operands->unreadable >> 8;
}

static __always_inline void send_timeline(const struct span *span, u64 now)
{
	struct {
		struct timeline_header header;
		struct mark mark;
	} *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);

	if (!record) {
		bump(serials.lost_events);
		return;
	}
	record->header = (struct timeline_header){RECORD_TIMELINE, 1, span->pid, span->tid, now};
	__builtin_memcpy(record->header.comm, span->comm, sizeof(span->comm));
	record->mark = (struct mark){span->start_ns, MARK_ENTER};
	submit(record);
}

/* Returns whether the span was open. Unless it `counts`, it is only forgotten. */
__noinline int kflame_end(struct operands *operands, u32 counts)
{
	struct span *span = span_at(kflame_find_span(operands, true));
	struct cpu_area *cpu;
	u64 *counter, now, wall;

	if (!span || !operands)
		return false;
	cpu = spans.sums ? this_cpu() : NULL;
	counter = cpu ? counter_of(cpu, span->counter) : NULL;
	if (counter) {
		now = bpf_ktime_get_ns();
		wall = now - span->start_ns;
		if (spans.blames)
			kflame_stop_waiting(operands->key[0], span->weight, span->start_ns, now,
					    span->counter);
		if (counts) {
			bump(*column_of(counter, COLUMN_ENDED));
			__sync_fetch_and_add(column_of(counter, COLUMN_WALL), wall);
			if (settings.weighs)
				__sync_fetch_and_add(column_of(counter, COLUMN_WEIGHT),
						     span->weight);
			if (wall > *column_of(counter, COLUMN_LONGEST))
				*column_of(counter, COLUMN_LONGEST) = wall;
			kflame_histogram(spans.histograms_by_counter ? span->counter : 0, 0, wall);
			if (spans.slower_than_ns && wall > spans.slower_than_ns)
				send_timeline(span, now);
		}
	}
	free_span(span);
	return true;
}

/* Returns whether there was room. */
__noinline int kflame_begin(struct operands *operands, u32 counter)
{
	struct cpu_area *cpu;
	struct span *span;
	int place;
	u64 tag;

	if (!operands)
		return false;
	if (kflame_end(operands, false) && (cpu = this_cpu()))
		bump(cpu->stats.begun_twice);
	tag = tag_of(operands->key);
	place = kflame_free_place(tag);
	span = place < 0 ? NULL : span_at(slot_of(tag, place));
	if (!span)
		return false;
	span->counter = counter;
	span->weight = operands->weight;
	if (spans.slower_than_ns) {
		span->pid = visible_tgid();
		span->tid = visible_tid();
		bpf_get_current_comm(span->comm, sizeof(span->comm));
	}
	if (spans.reads_clock)
		span->start_ns = bpf_ktime_get_ns();
	if (spans.blames && counter != NO_COUNTER)
		kflame_start_waiting(operands->key[0], operands->weight, span->start_ns);
	list_span(span, tag, operands->key, place);
	return true;
}

static long kflame_next_key(u32 index, struct each_key *each)
{
	struct operands *operands = &each->operands;
	u64 distance = operands->key[2];

	operands->key[0] = distance ? each->first + index * distance
				    : word_at(each->first + index * sizeof(u64));
	if (generated_part() == SPAN_ENDS_MANY)
		kflame_end(operands, true);
	/* An array may have gaps, and keys that were there before. */
	else if (distance || (operands->key[0] && kflame_find_span(operands, false) == NO_SPAN))
		each->has_failed |= !kflame_begin(operands, each->counter);
	return 0;
}

/* Returns LOSSES, or why the span has not begun. */
static __noinline u32 kflame_begin_hit(void *arguments, struct cpu_area *cpu, u32 counter)
{
	struct each_key each = {.counter = counter};

	note_failed_reads(cpu, generated_operands(arguments, &each.operands));
	if (has_key_unread(&each.operands))
		return LOSS_KEY;
	each.operands.weight = weight_of(&each.operands, cpu);
	if (generated_part() != SPAN_BEGINS_MANY)
		return kflame_begin(&each.operands, counter) ? LOSSES : LOSS_SPANS;
	each.first = each.operands.key[0];
	bpf_loop(each.operands.key[1], kflame_next_key, &each, 0);
	return each.has_failed ? LOSS_SPANS : LOSSES;
}

static __noinline int kflame_end_hit(void *arguments, u64 verdict)
{
	struct each_key each = {};
	u64 failed_reads = verdict >> 1;
	bool is_unmatched = false;
	struct cpu_area *cpu;

	if (!READ_ONCE(spans_can_end))
		return 0;
	if (verdict & 1) {
		failed_reads += generated_operands(arguments, &each.operands);
		each.first = each.operands.key[0];
		if (generated_part() == SPAN_ENDS_MANY)
			bpf_loop(each.operands.key[1], kflame_next_key, &each, 0);
		else
			is_unmatched =
				has_key_unread(&each.operands) || !kflame_end(&each.operands, true);
	}
	if (spans.sums && (failed_reads || is_unmatched) && (cpu = this_cpu())) {
		note_failed_reads(cpu, failed_reads);
		__sync_fetch_and_add(&cpu->stats.unmatched_ends, is_unmatched);
	}
	return 0;
}

/* A task that waits for a mutex begins again each time that it turns from spinning to sleeping. */
static __noinline bool kflame_goes_on_waiting(void *arguments)
{
	struct operands operands = {};

	generated_operands(arguments, &operands);
	return operands.weight & LCB_F_MUTEX && kflame_find_span(&operands, false) != NO_SPAN;
}

/* Counts the stack, and says under which counter. A hit that gets none is counted as lost. */
static __always_inline u32 counter_for(void *ctx, enum hook_kind kind, u32 hook,
				       struct cpu_area *cpu, void *arguments)
{
	u32 id = count_stack(ctx, kind, hook, cpu, arguments);

	if (id == COUNTED_BY_RECORD)
		lose_hit(cpu, LOSS_STACKS);
	return id == RING_FULL ? NO_COUNTER : id;
}

/* The holder's values come from the code for contention_begin, and so from arguments like its own.
 */
static __always_inline void see_holder(struct pt_regs *regs, u32 hook)
{
	u64 arguments[2] = {generated_part() == SPAN_TICKS ? kflame_held_lock()
							   : FIRST_ARGUMENT(regs)};
	struct cpu_area *cpu;

	if (!arguments[0] || !READ_ONCE(control.counting))
		return;
	arguments[1] = kflame_contention(arguments[0]);
	if (!arguments[1] || !(cpu = this_cpu()))
		return;
	bump(cpu->stats.hits);
	kflame_blame(arguments[0], counter_for(regs, HOOK_KPROBE, hook, cpu, arguments));
}

static __always_inline bool deals_with(void *ctx, enum hook_kind kind, u32 hook, u64 verdict,
				       void *arguments)
{
	u64 part = generated_part();
	struct cpu_area *cpu;

	if (part < SPAN_ENDS)
		return spans.blames && kflame_goes_on_waiting(arguments);
	if (part >= SPAN_UNLOCKS) {
		if (kind == HOOK_KPROBE)
			see_holder(ctx, hook);
		return true;
	}
	kflame_end_hit(arguments, verdict);
	if (spans.has_spares && !on_task_stack(anchor_of(ctx, kind)) && (cpu = this_cpu()))
		cpu->awaited_spares = ALL_SPARES;
	return true;
}

/* A span that is not measured still begins, so that its end is no stray one. */
static __always_inline bool on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments)
{
	u32 id = NO_COUNTER, loss;
	u64 *counter;

	if (spans.measure_below >> 32 == 0 && random_32_bits(cpu) >= spans.measure_below)
		bump(cpu->stats.skipped);
	else
		id = counter_for(ctx, kind, hook, cpu, arguments);
	/* Or the verifier would check what follows once for each way to a counter. */
	id = address_of((void *)(u64)id);
	loss = kflame_begin_hit(arguments, cpu, id);
	if (loss != LOSSES && (counter = counter_of(cpu, id))) {
		__sync_fetch_and_add(counter, -1);
		lose_hit(cpu, loss);
	}
	return false;
}

/* A wait that spins may be one for the lock of a map, which a spare would then take again. */
static __noinline bool kflame_has_slept(void *arguments)
{
	struct operands operands = {};
	struct span *span;

	generated_operands(arguments, &operands);
	span = span_at(kflame_find_span(&operands, false));
	return span && (span->weight & (LCB_F_SPIN | LCB_F_MUTEX)) != LCB_F_SPIN;
}

/*
 * The kernel skips a program in an interrupt that has broken into it, and a kprobe's in one that
 * has broken into any other kprobe's. Two spares follow it, each with a guard of its own, so that
 * one of the three runs even in a hard interrupt within a softirq. Their hooks are odd and even.
 * It also skips a kprobe's while any task of the CPU is preempted in a system call on a BPF map.
 */
SEC("raw_tp")
int kflame_spare(void *ctx, u32 hook, u64 verdict)
{
	u64 own = 1 << hook % 2;
	struct cpu_area *cpu;

	if (on_task_stack(address_of(ctx)))
		return hook % 2 || (spans.blames && !kflame_has_slept(ctx))
			       ? 0
			       : kflame_end_hit(ctx, verdict);
	if (spans.blames || !(cpu = this_cpu()))
		return 0;
	if (!(cpu->awaited_spares & own)) {
		cpu->awaited_spares = ALL_SPARES;
		if (READ_ONCE(control.counting))
			bump(cpu->stats.rescued);
	}
	cpu->awaited_spares &= ~own;
	return kflame_end_hit(ctx, verdict);
}
