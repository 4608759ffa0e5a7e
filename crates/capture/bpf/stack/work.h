/* --through-work: notes who queued each work item, and which a worker is running. */
#pragma once

#include "stack/counters.h"
#include "common/scope.h"
#include "hooks/tracepoint.h"

/* Its many kernel types take as long to relocate as all else takes to load. */
#ifdef WITHOUT_USER_STACKS
#define user_origin(ctx, mark) 0
#else
#include "user/stack.h"
#endif

#define FOLLOWS_WORK

/*
 * Both hold origins: the counter of the queuer's stack and name, plus 1, or LOST_QUEUER. An LRU map
 * would drop one uncounted.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, u64);
	__type(value, u32);
} queued_work SEC(".maps"), working_tasks SEC(".maps");

/* 0 outside queued work, and in an interrupt, which has nothing to do with the work. */
static __always_inline u32 work_origin(void *ctx, enum hook_kind kind)
{
	u64 task;
	u32 *origin;

	if (!settings.through_work)
		return 0;
	if (!in_task(anchor_of(ctx, kind)))
		return 0;
	task = bpf_get_current_task();
	origin = bpf_map_lookup_elem(&working_tasks, &task);
	return origin ? *origin : 0;
}

static __always_inline u32 publish_queuer(void *ctx, struct cpu_area *cpu)
{
	struct walk_context context = {};
	u32 counter = NO_COUNTER;
	struct walk *walk;

	context.walk = walk = claim_walk(stack_mark(ctx, HOOK_RAW_TRACEPOINT), QUEUER_HOOK);
	if (!walk)
		return LOST_QUEUER;
	bpf_get_current_comm(walk->split.value, TASK_NAME_BYTES);
	if (settings.user_depth)
		walk->split.origin = user_origin(ctx, 0);
	if (walk->split.origin != USER_STACK_LOST &&
	    unwind(ctx, HOOK_RAW_TRACEPOINT, cpu, &context, start_of(HOOK_RAW_TRACEPOINT, NULL)))
		counter = kflame_split(walk, kflame_stack(walk));
	release_walk(walk);
	return counter < settings.counters ? counter + 1 : LOST_QUEUER;
}

/* On workqueue_queue_work, whose arguments are a CPU, a queue and the work. */
SEC("raw_tp")
int kflame_queue(u64 *args)
{
	u64 work = args[2];
	struct cpu_area *cpu;
	u32 origin;

	cpu = READ_ONCE(control.counting) && in_scope() ? this_cpu() : NULL;
	if (!cpu) {
		bpf_map_delete_elem(&queued_work, &work);
		return 0;
	}
	/* Even with its queuer lost, the work stays in scope. */
	origin = publish_queuer(args, cpu);
	if (bpf_map_update_elem(&queued_work, &work, &origin, BPF_ANY) || origin == LOST_QUEUER)
		bump(cpu->stats.lost_queuers);
	return 0;
}

/*
 * From here on the work can be queued again, so its origin moves to the worker. Work of a WQ_BH
 * queue runs in a softirq, which may have broken into a worker that has an origin of its own.
 */
ON_TRACEPOINT(work)
{
	u64 task = bpf_get_current_task(), work = args[0];
	u32 *origin = bpf_map_lookup_elem(&queued_work, &work);

	if (in_task(stack_pointer) && origin)
		bpf_map_update_elem(&working_tasks, &task, origin, BPF_ANY);
	else if (in_task(stack_pointer)) /* The end of its last work may have been missed. */
		bpf_map_delete_elem(&working_tasks, &task);
	if (origin)
		bpf_map_delete_elem(&queued_work, &work);
	return 0;
}

ON_TRACEPOINT(worked)
{
	u64 task = bpf_get_current_task();

	if (in_task(stack_pointer))
		bpf_map_delete_elem(&working_tasks, &task);
	return 0;
}
