/* --through-work and --wakers: the stacks that hits and sleeps are drawn together with. */
#pragma once

#include "stack/counters.h"
#include "common/scope.h"

/* Its many kernel types take as long to relocate as all else takes to load. */
#ifdef WITHOUT_USER_STACKS
#define user_origin(ctx, mark) 0
#else
#include "user/stack.h"
#endif

#define FOLLOWS_WORK

#define MAX_LINKS 3

/* What a task runs, or ran last, in one context. */
struct deferred_run {
	/* The work item, timer or tasklet */
	u64 object;
	u32 origin;
	u32 is_running;
	/* A timer is taken off its list just before it runs, as if it were cancelled. */
	u64 detached;
	u64 detached_origin;
};

/* By task and context. Those that are dropped have long been done with. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, u64);
	__type(value, struct deferred_run);
} deferred_runs SEC(".maps");

static __always_inline u64 runner_at(u64 stack_pointer)
{
	return bpf_get_current_task() | context_at(stack_pointer);
}

static __noinline struct deferred_run *kflame_run_at(u64 stack_pointer)
{
	u64 runner = runner_at(stack_pointer);

	return bpf_map_lookup_elem(&deferred_runs, &runner);
}

/* 0 outside deferred work, and in an interrupt that has broken into some. */
static __always_inline u32 work_origin(void *ctx, enum hook_kind kind)
{
	struct deferred_run *run =
		settings.through_work ? kflame_run_at(anchor_of(ctx, kind)) : NULL;

	return run && run->is_running ? run->origin : 0;
}

static __always_inline u32 links_of(u32 origin)
{
	return origin >> LINKS_SHIFT & MAX_LINKS;
}

/* Makes an origin of the current stack. `outer` is that of the deferred work that this is part of.
 */
static __always_inline u32 publish_origin(void *ctx, enum hook_kind kind, u32 outer)
{
	u64 context = context_at(anchor_of(ctx, kind));
	struct cpu_area *cpu = this_cpu();
	struct walk_context walking = {};
	u32 counter = NO_COUNTER;
	struct walk *walk;

	if (!cpu)
		return LOST_QUEUER;
	walking.walk = walk = claim_walk(stack_mark(ctx, kind), QUEUER_HOOK);
	if (walk) {
		/* In place of a name, which no task's can be taken for, comes a NUL and the
		 * context. */
		walk->split.value[0] = context << 8;
		walk->split.origin = outer;
		if (!outer && context == CONTEXT_TASK) {
			bpf_get_current_comm(walk->split.value, TASK_NAME_BYTES);
			if (settings.user_depth)
				walk->split.origin = user_origin(ctx, 0);
		}
		if (walk->split.origin != USER_STACK_LOST &&
		    unwind(ctx, kind, cpu, &walking, start_of(kind, NULL))) {
			/* Each place that was interrupted would take a counter. */
			if (context != CONTEXT_TASK && walk->at.kept_at_interrupt)
				keep_innermost(&walking, walk->at.kept_at_interrupt);
			counter = kflame_split(walk, kflame_stack(walk));
		}
		release_walk(walk);
	}
	if (counter < settings.counters)
		return (counter + 1) | (outer ? (links_of(outer) + 1) & MAX_LINKS : 0)
					       << LINKS_SHIFT;
	bump(cpu->stats.lost_queuers);
	return LOST_QUEUER;
}
