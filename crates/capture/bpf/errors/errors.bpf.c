/*
 * Keeps the calls that have failed beneath a root, and sends them if the root fails too. When a
 * call succeeds, all that failed beneath it has been handled, and is forgotten.
 */
#include "common/generated.h"
#include "common/scope.h"
#include "common/slots.h"
#include "errors/shared.h"
#include "hooks/sessions.h"
#include "stack/first_frame.h"

/* Since the start. Their functions are not watched, and any later error may come from them. */
u32 modules_loaded SEC(".data.modules");

#define MAX_ERRNO 4095
#define EINTR 4
#define SUCCEEDED 1

struct watched_call {
	u64 stack_pointer;
	/* As it will be kept, if it fails */
	struct failed_call call;
	/* Where those beneath it start in the log, and those beneath the last of them */
	u32 first;
	u32 first_of_last;
};

/* What one task is doing in one context */
struct trail {
	u32 depth;
	u32 failed;
	struct watched_call open[MAX_WATCHED_DEPTH];
	struct failure_header header;
	struct failed_call log[MAX_FAILED_CALLS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREAD_SLOTS);
	__type(key, u32);
	__type(value, struct trail);
} trails SEC(".maps");

/* The roots come first. The part of the other hooks is the number of roots. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, u32);
	__type(value, struct watched_function);
} watched SEC(".maps");

static __always_inline struct trail *trail_at(u32 slot)
{
	return bpf_map_lookup_elem(&trails, &slot);
}

static __always_inline struct watched_function *function_of(u32 hook)
{
	return bpf_map_lookup_elem(&watched, &hook);
}

/* NULL for an index of -1. */
static __always_inline struct watched_call *open_at(struct trail *trail, u64 index)
{
	barrier_var(index);
	if (index >= MAX_WATCHED_DEPTH)
		return NULL;
	barrier_var(index);
	return &trail->open[index];
}

static __always_inline struct failed_call *logged_at(struct trail *trail, u64 index)
{
	barrier_var(index);
	if (index >= MAX_FAILED_CALLS)
		return NULL;
	barrier_var(index);
	return &trail->log[index];
}

/*
 * Stack pointers must be those of one stack. On the way into and out of a softirq, code runs on the
 * interrupts' stack and yet counts as the task's.
 */
static __always_inline u64 runner_at(u64 stack_pointer)
{
	u64 is_elsewhere = address_of((void *)(u64)!on_task_stack(stack_pointer));

	return bpf_get_current_task() | context_at(stack_pointer) | is_elsewhere << 2;
}

/* Drops the open calls that lie further in, since they have returned unseen. */
__noinline int kflame_drop_inner(u32 slot, u64 stack_pointer, u32 hook, u32 is_entry)
{
	struct trail *trail = trail_at(slot);
	struct cpu_area *cpu = this_cpu();

	for (u32 i = 0; trail && cpu && i < MAX_WATCHED_DEPTH; i++) {
		struct watched_call *open = open_at(trail, (u64)trail->depth - 1);

		if (!open || open->stack_pointer > stack_pointer)
			break;
		/* A tail call has its caller's stack pointer. */
		if (open->stack_pointer == stack_pointer && (open->call.hook == hook) != is_entry)
			break;
		trail->failed = open->first;
		trail->depth--;
		bump(cpu->stats.unmatched_returns);
	}
	return 0;
}

static __always_inline void note_call(struct trail *trail, struct watched_call *caller, u32 site)
{
	struct watched_function *function = function_of(caller->call.hook);
	struct failed_call *last = logged_at(trail, (u64)trail->failed - 1);

	if (function && site - 1 - function->start < function->bytes)
		caller->call.last_site = site;
	/* Of the calls that a loop makes from one place, only the last can be a cause. */
	if (last && trail->failed > caller->first && last->site == site &&
	    caller->first_of_last < trail->failed)
		trail->failed = caller->first_of_last;
	/* Room is kept for the way out, and the latest failures are the likeliest causes. */
	if (trail->failed > MAX_FAILED_CALLS - MAX_WATCHED_DEPTH && trail->failed > caller->first) {
		trail->failed = caller->first;
		caller->call.flags |= CALL_IS_CUT;
	}
	caller->first_of_last = MAX_FAILED_CALLS;
}

/* Returns whether the call is watched. `site` is 0 if its return cannot be hooked. */
__noinline int kflame_push(u32 slot, u64 stack_pointer, u32 hook, u32 site)
{
	struct trail *trail = trail_at(slot);
	struct watched_call *caller, *open;

	if (!trail)
		return false;
	caller = open_at(trail, (u64)trail->depth - 1);
	open = site ? open_at(trail, trail->depth) : NULL;
	if (!caller)
		trail->failed = trail->header.branches = 0;
	else if (!open)
		caller->call.flags |= CALL_IS_CUT;
	else if (caller->stack_pointer != stack_pointer)
		note_call(trail, caller, site);
	if (!open)
		return false;
	*open = (struct watched_call){stack_pointer,
				      {hook, site, .depth = trail->depth},
				      trail->failed,
				      MAX_FAILED_CALLS};
	if (caller && caller->stack_pointer == stack_pointer)
		open->call.flags = CALL_IS_TAIL;
	trail->depth++;
	return true;
}

static __always_inline bool enter(struct pt_regs *regs, enum hook_kind kind, u32 hook)
{
	u64 stack_pointer = regs->sp, runner = runner_at(stack_pointer);
	int slot = find_slot(runner);
	struct cpu_area *cpu;
	struct trail *trail;
	bool is_watched;
	u32 site;

	if (slot == NO_SLOT) {
		if (generated_part() || !READ_ONCE(control.counting) || !in_scope())
			return false;
		slot = claim_slot(runner);
	}
	slot = address_of((void *)(u64)slot);
	trail = trail_at(slot);
	if (!trail) {
		if ((cpu = this_cpu()))
			bump(cpu->stats.unarmed);
		return false;
	}
	hook += generated_part();
	kflame_drop_inner(slot, stack_pointer, hook, true);
	site = is_shadow_stack_full() ? 0 : caller_of(regs, kind, 0) ?: 1;
	is_watched =
		(trail->depth || !generated_part()) && kflame_push(slot, stack_pointer, hook, site);
	if (!trail->depth)
		release_slot(slot);
	return is_watched;
}

/* A negative errno, 0 for NULL, or SUCCEEDED. */
static __always_inline s64 outcome(u32 type, u64 result)
{
	/* Both processors leave the upper half of the register empty for an `int`. */
	s64 value = type == RESULT_INT || (type == RESULT_UNKNOWN && !(result >> 32)) ? (s32)result
										      : result;

	if (value == 0)
		return type >= RESULT_POINTER ? 0 : SUCCEEDED;
	return (u64)value >= -MAX_ERRNO ? value : SUCCEEDED;
}

static __always_inline void report(struct trail *trail, u32 first)
{
	struct cpu_area *cpu = this_cpu();
	u64 calls = trail->failed;

	barrier_var(calls);
	if (!cpu || calls > MAX_FAILED_CALLS || !READ_ONCE(control.counting))
		return;
	bump(cpu->stats.hits);
	trail->header.kind = RECORD_FAILURE;
	trail->header.first_call = first;
	if (bpf_ringbuf_output(&records, &trail->header,
			       sizeof(trail->header) + calls * sizeof(struct failed_call),
			       wakeup_flags()))
		lose_hit(cpu, LOSS_RING);
}

static __always_inline bool is_reported(const struct watched_function *function, s64 result,
					u32 depth)
{
	/* That is how a handler says that it has started a dump. */
	if (function->root_kind == ROOT_NETLINK)
		return result && result != -EINTR;
	return !depth && (result || function->result_type == RESULT_POINTER);
}

__noinline int kflame_pop(u32 slot, u64 stack_pointer, u32 hook, u64 register_)
{
	struct watched_function *function = function_of(hook);
	struct trail *trail = trail_at(slot);
	struct watched_call *open, *caller;
	struct failed_call *logged;
	s64 result;

	if (!trail || !function)
		return 0;
	open = open_at(trail, (u64)trail->depth - 1);
	if (!open || open->stack_pointer != stack_pointer || open->call.hook != hook)
		return 0;
	trail->depth--;
	result = outcome(function->result_type, register_);
	if (result == SUCCEEDED) {
		trail->failed = open->first;
		return 0;
	}
	if (trail->failed >= MAX_FAILED_CALLS) {
		trail->failed = open->first < MAX_FAILED_CALLS ? open->first : MAX_FAILED_CALLS - 1;
		open->call.flags |= CALL_IS_CUT;
	}
	if (READ_ONCE(modules_loaded))
		open->call.flags |= CALL_IS_CUT;
	open->call.result = result;
	logged = logged_at(trail, trail->failed++);
	if (logged)
		*logged = open->call;
	caller = open_at(trail, (u64)trail->depth - 1);
	if (caller)
		caller->first_of_last = open->first;
	if (is_reported(function, result, trail->depth))
		report(trail, open->first);
	return 0;
}

static __always_inline int leave(struct pt_regs *regs, u32 hook, u64 stack_pointer)
{
	int slot = address_of((void *)(u64)find_slot(runner_at(stack_pointer)));
	struct trail *trail = trail_at(slot);

	if (!trail)
		return 0;
	hook += generated_part();
	kflame_drop_inner(slot, stack_pointer, hook, false);
	kflame_pop(slot, stack_pointer, hook, RESULT(regs));
	if (!trail->depth)
		release_slot(slot);
	return 0;
}

SEC("kprobe")
int kflame_enter(struct pt_regs *regs, u32 hook)
{
	enter(regs, HOOK_KPROBE, hook);
	return 0;
}

SEC("kprobe")
int kflame_leave(struct pt_regs *regs, u32 hook)
{
	return leave(regs, hook, regs->sp - CALL_BYTES);
}

SEC("kprobe")
int kflame_watch(struct pt_regs *regs, u32 hook, u64 verdict, u64 *cookie, bool returns)
{
	if (returns)
		return leave(regs, hook, flip_cookie(*cookie));
	*cookie = flip_cookie(regs->sp);
	return enter(regs, HOOK_SESSION, hook) ? HOOK_RETURN : SKIP_RETURN;
}

SEC("raw_tp")
int kflame_load(void *args)
{
	bump(modules_loaded);
	return 0;
}

/* On each conditional instruction of a root. */
SEC("kprobe")
int kflame_branch(struct pt_regs *regs, u32 hook)
{
	struct trail *trail = trail_at(find_slot(runner_at(regs->sp)));

	if (trail && trail->depth == 1)
		trail->header.branch[trail->header.branches++ % MAX_BRANCHES] =
			hook << BRANCH_FLAG_BITS | CONDITION_FLAGS(regs) % (1 << BRANCH_FLAG_BITS);
	return 0;
}
