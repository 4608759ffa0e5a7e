/* --through-work: notes who queued each work item, timer and tasklet, and which are running. */
#pragma once

#include "stack/origins.h"
#include "hooks/tracepoint.h"

#define DEFERRAL_MASK (3 << DEFERRAL_SHIFT)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct timer_list {
	unsigned long expires;
};

struct delayed_work {
	struct timer_list timer;
};

struct hrtimer_clock_base {
	void *running;
};

struct hrtimer {
	struct hrtimer_clock_base *base;
};
#pragma clang attribute pop

/* The origins of what has yet to run. An LRU map would drop one uncounted. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, u64);
	__type(value, u32);
} queued_work SEC(".maps");

/* Whether they are the same, or the two halves of a delayed work item. */
static __always_inline bool belong_together(u64 one, u64 other)
{
	u64 timer = bpf_core_field_offset(struct delayed_work, timer);

	return one == other || one + timer == other || other + timer == one;
}

/* `restarts` says that the kernel arms an hrtimer again, because its function has asked for that.
 */
static __always_inline int queue(void *ctx, enum hook_kind kind, u64 object, bool restarts)
{
	u64 stack_pointer = anchor_of(ctx, kind);
	struct deferred_run *run = kflame_run_at(stack_pointer);
	u32 origin =
		run && (run->is_running || (restarts && run->object == object)) ? run->origin : 0;
	bool is_new;
	struct cpu_area *cpu = this_cpu();

	if (!cpu || !READ_ONCE(control.counting))
		return 0;
	/* What queues itself again stays under its first queuer, or its stack would never end. */
	if (run && origin)
		is_new = !belong_together(object, run->object) && links_of(origin) < MAX_LINKS;
	else /* The task that an interrupt has broken into has nothing to do with it. */
		is_new = !restarts && in_scope() &&
			 (!scope.narrows || context_at(stack_pointer) == CONTEXT_TASK);
	/* Even with its queuer lost, the work stays in scope. */
	origin = is_new ? publish_origin(ctx, kind, origin) : origin & ~DEFERRAL_MASK;
	if (!origin)
		bpf_map_delete_elem(&queued_work, &object);
	else if (bpf_map_update_elem(&queued_work, &object, &origin, BPF_ANY))
		bump(cpu->stats.lost_queuers);
	return 0;
}

/* On workqueue_queue_work, whose arguments are a CPU, a queue and the work. */
SEC("raw_tp")
int kflame_queue(u64 *args)
{
	return queue(args, HOOK_RAW_TRACEPOINT, args[2], false);
}

SEC("raw_tp")
int kflame_arm(u64 *args)
{
	return queue(args, HOOK_RAW_TRACEPOINT, args[0], false);
}

SEC("raw_tp")
int kflame_hr_arm(u64 *args)
{
	struct hrtimer *timer = (void *)args[0];

	return queue(args, HOOK_RAW_TRACEPOINT, args[0],
		     BPF_CORE_READ(timer, base, running) == timer);
}

/* No tracepoint tells which tasklet is scheduled. */
SEC("kprobe")
int kflame_schedule(struct pt_regs *regs)
{
	return queue(regs, HOOK_KPROBE, FIRST_ARGUMENT(regs), false);
}

/* From here on it can be queued again. Returns its origin, or 0. */
static __always_inline u32 dequeue(u64 object)
{
	u32 *queued = bpf_map_lookup_elem(&queued_work, &object), origin;

	if (!queued)
		return 0;
	origin = *queued;
	bpf_map_delete_elem(&queued_work, &object);
	return origin;
}

/* NULL if the runner has none, and `origin` gives it no cause for one. */
static __always_inline struct deferred_run *run_for(u64 stack_pointer, u32 origin)
{
	u64 runner = runner_at(stack_pointer);
	struct deferred_run none = {}, *run = bpf_map_lookup_elem(&deferred_runs, &runner);

	if (run || !origin)
		return run;
	bpf_map_update_elem(&deferred_runs, &runner, &none, BPF_NOEXIST);
	return bpf_map_lookup_elem(&deferred_runs, &runner);
}

SEC("raw_tp")
int kflame_cancel(u64 *args)
{
	u32 origin = dequeue(args[0]);
	struct deferred_run *run = run_for(address_of(args), origin);

	if (run) {
		run->detached = args[0];
		run->detached_origin = origin;
	}
	return 0;
}

/* The hook's part is an enum deferral. */
ON_TRACEPOINT(work)
{
	u32 origin = dequeue(args[0]);
	struct deferred_run *run = run_for(stack_pointer, origin);

	if (!run)
		return 0;
	if (!origin && run->detached == args[0])
		origin = run->detached_origin;
	run->detached = 0;
	run->object = args[0];
	run->origin = origin ? origin | generated_part() << DEFERRAL_SHIFT : 0;
	run->is_running = true;
	return 0;
}

ON_TRACEPOINT(worked)
{
	struct deferred_run *run = kflame_run_at(stack_pointer);

	if (run)
		run->is_running = false;
	return 0;
}
