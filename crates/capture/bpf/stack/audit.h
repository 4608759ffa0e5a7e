/* Checks a few of the walker's stacks against the kernel's unwinder. */
#pragma once

#include "stack/walk.h"

static __always_inline bool may_walk(void)
{
	return settings.walks && !READ_ONCE(control.distrusts_walker);
}

/*
 * Cheaper than a random number for each hit. An interrupt can only move the audit by a few.
 * The gaps start at none and double, so tables that are misread show at once.
 */
static __always_inline bool is_audit_due(struct cpu_area *cpu)
{
	u64 gaps;

	if (likely(--cpu->hits_before_audit >= 0))
		return false;
	gaps = 2 * cpu->audit_gaps + 1;
	cpu->audit_gaps = gaps = gaps < settings.audit_gaps ? gaps : settings.audit_gaps;
	cpu->hits_before_audit = random_32_bits(cpu) % gaps;
	return true;
}

/* All stacks rest on the same rules, so the kernel unwinds every one from here on. */
static __always_inline void fail_audit(struct cpu_area *cpu)
{
	bump(cpu->stats.audit_mismatches);
	STORE_LAST(control.distrusts_walker, true);
	bump(control.generation);
}

__noinline int kflame_set_aside(struct walk *walk)
{
	if (walk) {
		bpf_probe_read_kernel(&walk->walked, sizeof(walk->key), &walk->key);
		walk->walked_at = walk->at;
	}
	return 0;
}

static long kflame_differs(u32 index, struct walk **context)
{
	struct walk *walk = *context;

	index %= FRAME_SLOTS;
	return index >= walk->key.frames || walk->key.name[index] != walk->walked.name[index];
}

static __always_inline bool agrees_with_kernel(struct walk *walk)
{
	long alike = bpf_loop(FRAME_SLOTS, kflame_differs, &walk, 0) - 1;

	/* The kernel's limit on frames counts the probe's too. */
	return alike == walk->key.frames &&
	       (walk->key.cut || (walk->walked.frames == alike && !walk->walked.cut));
}

/* Brings the walker's stack back, unless the kernel's unwinder has found another. */
__noinline int kflame_judge(struct walk *walk, bool was_unwound)
{
	struct cpu_area *cpu = this_cpu();

	if (!walk || !cpu)
		return 0;
	if (was_unwound) {
		/* A name that no map took is new each time. */
		if (walk->at.has_single_use_name || walk->walked_at.has_single_use_name)
			return 0;
		if (!agrees_with_kernel(walk)) {
			/* The kernel gives up at once amid a context switch, and in a guest's code.
			 */
			if (walk->key.cut || walk->key.frames > 1 ||
			    (walk->key.frames && walk->key.name[0] != walk->walked.name[0]))
				fail_audit(cpu);
			return 0;
		}
	}
	bpf_probe_read_kernel(&walk->key, sizeof(walk->key), &walk->walked);
	walk->at = walk->walked_at;
	walk->source = was_unwound ? FROM_BOTH : FROM_WALKER;
	return 0;
}

/*
 * Takes a stack by the walker if it can, and by the kernel if not; in an audit, by both. The two
 * ways are expressions that leave it in walk->key, and say whether they did.
 */
#define TAKE_STACK(walk, cpu, by_walker, by_kernel)                                                \
	({                                                                                         \
		/* An interrupted walk lies under tracing frames that no table describes. */       \
		bool walked = may_walk() && !(walk)->above_walk && (by_walker), unwound = false;   \
                                                                                                   \
		(walk)->source = FROM_WALKER;                                                      \
		if (!walked || is_audit_due(cpu)) {                                                \
			(walk)->source = FROM_KERNEL;                                              \
			if (walked)                                                                \
				kflame_set_aside(walk);                                            \
			unwound = (by_kernel);                                                     \
			if (walked)                                                                \
				kflame_judge(walk, unwound);                                       \
		}                                                                                  \
		walked || unwound;                                                                 \
	})

/* For a stack that is a hit's. */
static __always_inline void count_source(struct cpu_area *cpu, const struct walk *walk)
{
	if (walk->source == FROM_KERNEL)
		bump(cpu->stats.unwound);
	else if (walk->source == FROM_BOTH)
		bump(cpu->stats.audited);
}
