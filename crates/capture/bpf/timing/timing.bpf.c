/* Follows each task into and out of the hooked functions, and sums their cost in a call tree. */
#define ONLY_FUNCTIONS
#define NEEDS_COUNTERS true
#include "stack/count_stack.h"
#include "hooks/saved_calls.h"

#include "timing/calls.h"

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
