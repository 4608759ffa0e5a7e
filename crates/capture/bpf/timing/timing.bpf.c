/* Follows each task into and out of the hooked functions, and sums their cost in a call tree. */
#define ONLY_FUNCTIONS
#define NEEDS_COUNTERS true
#include "stack/count_stack.h"
#include "hooks/saved_calls.h"

#include "timing/calibration.h"
#include "timing/skip.h"
#include "timing/timeline.h"

#define TASK_DEAD 0x80

/* What kflame_open returns: a slot, perhaps with this flag, or a negative reason. */
#define IS_ROOT (1 << 16)
#define SLOT_MASK (IS_ROOT - 1)
#define THREAD_BUSY -2
#define PASSED_OVER -3
/* What kflame_push returns in place of an enum loss */
#define PUSHED LOSSES

static __always_inline void pop_to(struct thread *thread, u32 depth)
{
	struct open_call *innermost = call_at(thread, (u64)depth - 1);

	thread->depth = depth;
	thread->node = innermost ? innermost->node : NO_NODE;
}

/* Ends the calls from `depth` on without a result. */
__noinline int kflame_abandon(u32 slot, u32 depth)
{
	struct thread *thread = thread_at(slot);

	if (!thread)
		return 0;
	for (u32 i = 0; timing.timelines && i < MAX_OPEN_CALLS && depth + i < thread->depth; i++)
		mark(slot, thread, MARK_END, 0);
	pop_to(thread, depth);
	return 0;
}

static __always_inline void drop_returned(u32 slot, struct thread *thread, u64 stack_pointer,
					  u32 hook, u32 level)
{
	u32 depth = thread->depth;

	for (u32 i = 0; i < MAX_OPEN_CALLS; i++) {
		struct open_call *call = call_at(thread, (u64)depth - 1);

		if (!call || !has_returned(call, stack_pointer, hook, level))
			break;
		depth--;
	}
	if (depth != thread->depth) {
		/* Nobody knows how much of the time since then was theirs. */
		thread->resumed[MEASURE_WALL] = bpf_ktime_get_ns();
		kflame_abandon(slot, depth);
		kflame_resume(thread);
	}
}

static __always_inline void fall_asleep(u32 slot, struct thread *thread, u32 node)
{
	thread->node = node;
	thread->asleep = true;
	thread->sleep_depth = 0;
	mark(slot, thread, MARK_SLEEP, 0);
}

__noinline int kflame_wake(u32 slot, u64 now)
{
	struct thread *thread = thread_at(slot);

	if (!thread)
		return 0;
	kflame_pause(thread, now, 0);
	mark(slot, thread, MARK_END, 0);
	thread->asleep = false;
	return kflame_abandon(slot, thread->depth);
}

/* Makes room for a call on the current task, which stays busy until kflame_push. */
__noinline int kflame_open(u64 stack_pointer, u32 hook, u32 level, u32 skip)
{
	u64 task = bpf_get_current_task(), now = 0;
	int slot = find_slot(task);
	bool is_new = slot == NO_SLOT;
	struct open_call *caller;
	struct thread *thread;

	if (is_new)
		slot = claim_slot(task);
	barrier_var(slot);
	thread = thread_at(slot);
	if (!thread)
		return NO_SLOT;
	/* An empty slot is being taken or given up by the program that this one interrupted. */
	if (!is_new && (thread->busy || !thread->depth))
		return THREAD_BUSY;
	thread->busy = true;
	barrier();
	/* What comes before an outermost call is part of no time, and needs no reading. */
	if (!is_new || timing.timelines)
		now = bpf_ktime_get_ns();
	/* After sched_switch, a task still runs the rest of its context switch. */
	if (!is_new && thread->asleep) {
		thread->sleep_depth = thread->depth;
		thread->sleep_node = thread->node;
		kflame_wake(slot, now);
	}
	if (!is_new)
		drop_returned(slot, thread, stack_pointer, hook, level);
	if (!thread->depth) {
		if (skips_calls() && skip) {
			begin_skipping(thread, stack_pointer, hook, level);
			thread->busy = false;
			return PASSED_OVER;
		}
		if (skips_calls() && timing.histograms)
			__builtin_memset(thread->pick_sums, 0, sizeof(thread->pick_sums));
		thread->asleep = false;
		thread->sleep_depth = 0;
		thread->waker = 0;
		thread->slot = slot;
		restart_timeline(slot);
		restart_log(slot);
		thread->resumed[MEASURE_WALL] = now;
		return slot | IS_ROOT;
	}
	kflame_pause(thread, now, calibration.outer_ns);
	caller = call_at(thread, (u64)thread->depth - 1);
	return caller && caller->level == level ? slot : slot | IS_ROOT;
}

static __always_inline void let_go(u32 slot, struct thread *thread, bool is_within_call)
{
	if (thread->depth)
		resume(thread, is_within_call ? this_cpu() : NULL);
	barrier();
	thread->busy = false;
	barrier();
	if (!READ_ONCE(thread->depth))
		release_slot(slot);
}

/* Returns PUSHED, or why the call has no node. A root whose `stack` is RING_FULL gets none. */
__noinline int kflame_push(u32 opened, u64 stack_pointer, u32 hook, u32 level, u32 stack)
{
	u32 slot = opened & SLOT_MASK, node = NO_NODE, parent;
	struct thread *thread = thread_at(slot);
	bool is_root = opened & IS_ROOT;
	struct call_log *log;
	struct node_stats *stats;
	struct open_call *call;

	if (!thread)
		return LOSS_TASKS;
	call = call_at(thread, thread->depth);
	if (!call) {
		let_go(slot, thread, true);
		return LOSS_DEPTH;
	}
	parent = is_root ? NO_NODE : thread->node;
	if (is_root ? stack != RING_FULL : parent != NO_NODE)
		node = node_of(is_root ? NODE_ROOT : NODE_CALL, parent, hook, stack);
	stats = stats_for(thread, node);
	if (stats)
		bump(stats->calls);
	if (stats && (log = log_at(slot)))
		log->calls++;
	for_each_measure(m) call->clock_at_entry[m] = thread->clock[m];
	mark(slot, thread, MARK_ENTER, hook);
	call->stack_pointer = stack_pointer;
	call->node = thread->node = node;
	call->hook = hook;
	call->level = level;
	call->is_root = is_root;
	thread->depth++;
	let_go(slot, thread, thread->depth > 1);
	if (node != NO_NODE)
		return PUSHED;
	return READ_ONCE(next_node) >= timing.nodes ? LOSS_TREE : LOSS_RING;
}

static __always_inline void finish(u32 slot, struct thread *thread, struct open_call *call,
				   struct node_stats *stats, bool matches)
{
	u64 wall_ns;

	wall_ns = thread->clock[MEASURE_WALL] - call->clock_at_entry[MEASURE_WALL];
	for_each_measure(m)
	{
		u64 cost = thread->clock[m] - call->clock_at_entry[m];

		__sync_fetch_and_add(&stats->sum[m], cost);
		stats->max[m] += since(cost, stats->max[m]);
		if (timing.histograms >> m & 1) {
			u32 owner = timing.histograms_by_node ? call->node : call->hook;

			kflame_histogram(owner, m, cost);
			if (skips_calls())
				kflame_pair(slot, owner, call->hook, m, cost);
		}
	}
	if (timing.awaits_results)
		log_as_finished(stats);
	if (call->is_root) {
		note_if_slow(slot, matches ? wall_ns : 0);
		/* An interrupt's calls are no part of the call that it broke into. */
		for_each_measure(m) thread->clock[m] = call->clock_at_entry[m];
	}
	if (timing.timelines && call == thread->calls)
		kflame_send_timeline(slot);
}

/* The index of the open call, or -1. Calls above it have returned unseen. */
__noinline int kflame_find_call(struct thread *thread, u64 stack_pointer, u32 hook)
{
	u64 index = thread ? thread->depth : 0;

	for (u32 i = 0; thread && i < MAX_OPEN_CALLS; i++) {
		struct open_call *call = call_at(thread, --index);

		if (!call)
			break;
		if (call->stack_pointer == stack_pointer && call->hook == hook)
			return index;
	}
	return -1;
}

/* A return with no open call is that of one which was filtered out, or under way at the start. */
__noinline int kflame_close(u32 slot, u64 stack_pointer, u32 hook, struct result *result)
{
	u64 now = timing.awaits_results && result ? result->time_ns : bpf_ktime_get_ns(), index;
	struct thread *thread = thread_at(slot);
	struct cpu_area *cpu = this_cpu();
	struct node_stats *stats;
	struct open_call *call;

	if (!thread || !cpu || thread->busy)
		return 0;
	index = (u64)thread->depth - 1;
	call = call_at(thread, index);
	if (unlikely(!call || call->stack_pointer != stack_pointer || call->hook != hook)) {
		index = kflame_find_call(thread, stack_pointer, hook);
		call = call_at(thread, index);
		if (!call)
			return 0;
	}
	thread->busy = true;
	barrier();
	stats = stats_for(thread, thread->node);
	pause(thread, cpu, stats, now, calibration.inner_ns);
	if (unlikely(call->node != thread->node))
		stats = stats_for(thread, call->node);
	if (stats)
		finish(slot, thread, call, stats,
		       !timing.awaits_results || (result && result->verdict & 1));
	if (timing.awaits_results && call->is_root)
		kflame_settle(slot, call->node, hook, !index, result);
	if (timing.timelines)
		kflame_abandon(slot, index);
	else
		pop_to(thread, index);
	if (index && index == thread->sleep_depth)
		fall_asleep(slot, thread, thread->sleep_node);
	let_go(slot, thread, true);
	return 0;
}

static __always_inline int close_with_result(void *arguments, u32 slot, u64 stack_pointer, u32 hook,
					     struct result *result)
{
	if (!result->lacks_arguments)
		result->verdict = generated_filter(arguments);
	if (result->verdict & 1)
		result->verdict += 2 * generated_values(arguments, result->value);
	return kflame_close(slot, stack_pointer, hook, result);
}

/* These three are apart, so that they take no room on the stack beneath an unwinding. */
static __noinline int kflame_close_fexit(void *ctx, u32 slot, u64 stack_pointer, u32 hook)
{
	struct result result = {bpf_ktime_get_ns()};

	return close_with_result(ctx, slot, stack_pointer, hook, &result);
}

static __noinline int kflame_close_kprobe(struct pt_regs *regs, u32 slot, u64 stack_pointer,
					  u32 hook)
{
	struct result result = {bpf_ktime_get_ns()};
	struct saved_call call = {};

	result.lacks_arguments = settings.saves_arguments && !take_call(stack_pointer, hook, &call);
	call.retval = RESULT(regs);
	return close_with_result(&call, slot, stack_pointer, hook, &result);
}

static __noinline int kflame_keep_arguments(struct pt_regs *regs, u32 hook)
{
	struct saved_call call;

	save_call(regs, hook, &call);
	return 0;
}

static __always_inline int on_return(void *ctx, enum hook_kind kind, u64 stack_pointer, u32 hook)
{
	int slot;

	if (!READ_ONCE(control.counting))
		return 0;
	slot = find_slot(bpf_get_current_task());
	barrier_var(slot);
	if (slot == NO_SLOT || (skips_calls() && return_is_skipped(slot, stack_pointer, hook)))
		return 0;
	if (!timing.awaits_results)
		kflame_close(slot, stack_pointer, hook, NULL);
	else if (kind == HOOK_FENTRY)
		kflame_close_fexit(ctx, slot, stack_pointer, hook);
	else
		kflame_close_kprobe(ctx, slot, stack_pointer, hook);
	return 0;
}

static __always_inline u32 interrupt_level(u64 stack_pointer)
{
	if (on_task_stack(stack_pointer))
		return 0;
	/* Both kinds share one stack. */
	return 1 + (generated_context(0) == CONTEXT_IRQ);
}

/* The whole stack, under a hook number that no site has. NO_COUNTER if it cannot be had. */
static __always_inline u32 take_plain_stack(enum hook_kind kind, void *ctx, u64 start)
{
	struct cpu_area *cpu = this_cpu();
	struct walk_context context = {};
	u32 counter = NO_COUNTER;
	struct walk *walk;

	if (!cpu)
		return NO_COUNTER;
	context.walk = walk = claim_walk(stack_mark(ctx, kind), settings.hooks);
	if (!walk)
		return NO_COUNTER;
	if (unwind(ctx, kind, cpu, &context, start))
		counter = publish_once(walk, &stacks, &walk->key, !walk->at.has_single_use_name);
	release_walk(walk);
	return counter == RING_FULL ? NO_COUNTER : counter;
}

/* Apart, it takes no room on the stack beneath the other ways to one. */
DEFINE_FOR_EACH_KIND(take_plain_stack, (void *ctx, u64 start), ctx, start)

static __always_inline u32 plain_stack(void *ctx, enum hook_kind kind)
{
	if (settings.depth == 1)
		return NO_COUNTER;
	return CALL_FOR_KIND(take_plain_stack, ctx, start_of(kind, NULL));
}

/* A call_link, or NO_COUNTER if other functions lie between the innermost open call and this. */
__noinline u32 kflame_link(u32 slot, u64 stack_pointer, u64 caller)
{
	struct thread *thread = thread_at(slot);
	struct open_call *call = thread ? call_at(thread, (u64)thread->depth - 1) : NULL;

	if (!call)
		return NO_COUNTER;
	if (call->stack_pointer == stack_pointer)
		return LINK_JUMPED;
	return is_inside(call->hook, caller) ? LINK_CALLED : NO_COUNTER;
}

static __always_inline bool on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments)
{
	u32 level, stack = RING_FULL;
	bool is_accounted = false, skip;
	u64 stack_pointer = anchor_of(ctx, kind);
	int opened, pushed;

	/*
	 * A call whose return will not be seen would stay open, and adopt those after it. The
	 * return probe is attached last and so runs first.
	 */
	if (kind == HOOK_KPROBE && knows_trampolines() &&
	    !is_return_trampoline(return_address(ctx, stack_pointer))) {
		bump(cpu->stats.unarmed);
		return false;
	}
	level = interrupt_level(stack_pointer);
	/* Or the verifier would check all that follows once for each level. */
	level = address_of((void *)(u64)level);
	skip = skips_calls() && random_32_bits(cpu) >= timing.measure_below;
	if (skips_calls() && kflame_skip(stack_pointer, hook, level, skip))
		opened = PASSED_OVER;
	else
		opened = kflame_open(stack_pointer, hook, level, skip);
	if (opened == PASSED_OVER) {
		bump(cpu->stats.skipped);
		return true;
	}
	if (opened == THREAD_BUSY) {
		bump(cpu->stats.reentered);
		return false;
	}
	if (opened < 0) {
		lose_hit(cpu, LOSS_TASKS);
		return false;
	}
	if (!(opened & IS_ROOT)) {
		stack = kflame_link(opened, stack_pointer,
				    caller_of(ctx, kind, start_of(kind, NULL)));
		/* Each stack takes a node, and the last nodes are kept for counting the calls. */
		if (stack == NO_COUNTER && READ_ONCE(next_node) < timing.nodes / 4 * 3)
			stack = plain_stack(ctx, kind);
	} else if (settings.depth == 1 && !settings.value_bytes) {
		stack = NO_COUNTER;
	} else {
		stack = count_stack(ctx, kind, hook, cpu, arguments);
		is_accounted = stack == RING_FULL;
	}
	if (settings.saves_arguments && kind != HOOK_FENTRY && opened & IS_ROOT)
		kflame_keep_arguments(ctx, hook);
	pushed = kflame_push(opened, stack_pointer, hook, level, stack);
	if (pushed != PUSHED && !is_accounted)
		lose_hit(cpu, pushed);
	return pushed != LOSS_DEPTH;
}

/* One trampoline serves a function's entry and exit, so both have the same context. */
SEC("fentry")
int kflame_fexit(void *ctx, u32 hook)
{
	return on_return(ctx, HOOK_FENTRY, address_of(ctx), hook);
}

SEC("kprobe")
int kflame_leave(struct pt_regs *regs, u32 hook)
{
	return on_return(regs, HOOK_RETURN_KPROBE, regs->sp - CALL_BYTES, hook);
}

SEC("kprobe")
int kflame_timed(struct pt_regs *regs, u32 hook, u64 verdict, u64 *cookie, bool returns)
{
	if (returns)
		return on_return(regs, HOOK_RETURN_KPROBE, flip_cookie(*cookie), hook);
	*cookie = flip_cookie(regs->sp);
	return admit(regs, HOOK_SESSION, hook, verdict, regs) ? HOOK_RETURN : SKIP_RETURN;
}

__noinline int kflame_slot(u64 task)
{
	return find_slot(task);
}

/*
 * An interrupt never sleeps, so a call that is still open in one has returned unseen.
 * Returns whether the task keeps its slot.
 */
__noinline int kflame_end_interrupts(u32 slot)
{
	struct thread *thread = thread_at(slot);

	if (!thread)
		return 0;
	drop_returned(slot, thread, 0, NO_NODE, 0);
	if (thread->depth)
		return true;
	release_slot(slot);
	return false;
}

/* A sleep has a node for each waker. */
__noinline u32 kflame_woken_node(u32 node, u32 waker)
{
	struct node_key *key = bpf_map_lookup_elem(&node_keys, &node);
	u32 woken = key ? node_of(NODE_SLEEP, key->parent, waker, key->stack) : NO_NODE;

	return woken == NO_NODE ? node : woken;
}

/* On sched_waking, which runs in the waker's context, with the task that it wakes. */
SEC("raw_tp")
int kflame_waking(u64 *args)
{
	struct thread *thread =
		READ_ONCE(control.counting) ? thread_at(kflame_slot(args[0])) : NULL;

	if (thread && thread->depth)
		thread->waker = publish_origin(args, HOOK_RAW_TRACEPOINT,
					       work_origin(args, HOOK_RAW_TRACEPOINT));
	return 0;
}

/* Counters belong to CPUs, so a task's readings start afresh wherever it wakes. */
static __always_inline void switch_in(int slot)
{
	struct thread *thread = thread_at(slot);

	if (!thread || !thread->depth)
		return;
	/* A function that holds the switch itself has been open throughout the sleep. */
	if (thread->sleep_depth)
		fall_asleep(slot, thread, thread->sleep_node);
	if (thread->asleep && thread->waker)
		thread->node = kflame_woken_node(thread->node, thread->waker);
	thread->waker = 0;
	if (thread->asleep)
		kflame_wake(slot, bpf_ktime_get_ns());
	else
		thread->resumed[MEASURE_WALL] = bpf_ktime_get_ns();
	kflame_resume(thread);
}

/* On sched_switch, with: preempted, the task that leaves, the next one, and the leaver's state. */
SEC("raw_tp")
int kflame_switch(u64 *args)
{
	struct thread *thread;
	int slot;

	if (!READ_ONCE(control.counting))
		return 0;
	slot = kflame_slot(args[1]);
	thread = thread_at(slot);
	if (thread && thread->depth && !thread->busy && !kflame_end_interrupts(slot))
		thread = NULL;
	if (thread && thread->depth && !thread->busy) {
		u32 parent = thread->node, stack;

		kflame_pause(thread, bpf_ktime_get_ns(), 0);
		/* A wake-up that came before the task had slept is no cause of a later preemption.
		 */
		if ((bool)args[0] || !(u32)args[3])
			thread->waker = 0;
		if (!(args[3] & TASK_DEAD)) {
			stack = plain_stack(args, HOOK_RAW_TRACEPOINT);
			fall_asleep(slot, thread,
				    parent == NO_NODE ? NO_NODE
						      : node_of(NODE_SLEEP, parent, 0, stack));
			kflame_resume(thread);
		}
	}
	/* It dies inside a function that never returns. */
	if (thread && args[3] & TASK_DEAD) {
		thread->depth = 0;
		thread->skipped = false;
		barrier();
		release_slot(slot);
	}
	switch_in(kflame_slot(args[2]));
	return 0;
}
