/* Adds the steps that the walker has just taken to the table of known stacks. */
#pragma once

#include "stack/audit.h"
#include "stack/known_stacks.h"

/* To copy more costs more than another helper call. */
#define WIDEST_GAP_IN_WINDOW 80

static __always_inline struct step *noted(struct walker *walker, u32 index)
{
	return &walker->step[index % MAX_NOTED_STEPS];
}

/* Returns the step that fetches the window. */
static __always_inline u32 share_window(struct step *step, u32 fetcher)
{
	struct step *first = step_at(fetcher);
	u32 offset = step->offset - first->offset;
	u32 bp_offset = step->move.bp_slot - first->offset;

	if (step->op >= STEP_MOVE && fetcher && bp_offset < first->window_bytes)
		step->offset_in_window = bp_offset | BP_IN_WINDOW;
	if (step->op != STEP_CHECK && step->op != STEP_FIRST)
		return 0;
	if (!fetcher || offset - first->window_bytes > WIDEST_GAP_IN_WINDOW ||
	    offset >= MAX_WINDOW_BYTES) {
		step->window_bytes = sizeof(u64);
		return step->index;
	}
	step->offset_in_window = offset;
	first->window_bytes = offset + sizeof(u64);
	return fetcher;
}

static long kflame_copy_step(u32 round, struct walker **context)
{
	struct walker *walker = *context;
	struct merge *merge = &walker->merge;
	u32 index = merge->branch + round;
	struct step *step = step_at(index);

	*step = *noted(walker, merge->noted + round);
	step->index = index;
	if (settings.loads == LOADS_BY_HELPER && !settings.frame_pointers)
		merge->fetcher = share_window(step, merge->fetcher);
	return 0;
}

/* Of the steps from merge.noted on. Nothing leads there yet. 0 if the table is full. */
__noinline u32 kflame_new_branch(struct walker *walker)
{
	u64 steps, first;

	if (!walker)
		return 0;
	steps = walker->steps - walker->merge.noted;
	first = __sync_fetch_and_add(&serials.steps_used, steps) + 1;
	if (first + steps > TABLE_STEPS)
		return 0;
	walker->merge.branch = first;
	walker->merge.fetcher = 0;
	bpf_loop(steps, kflame_copy_step, &walker, 0);
	return first;
}

/* Follows the tree for as long as it has the noted steps. */
static long kflame_compare_step(u32 round, struct walker **context)
{
	struct merge *merge = &(*context)->merge;
	struct step *new = noted(*context, merge->noted++), *known = step_at(merge->known);
	u32 next;

	if (new->op != known->op || new->offset != known->offset || new->op == STEP_COUNT)
		return 1;
	if (new->word == known->word) {
		merge->known++;
		return 0;
	}
	next = step_after_fork(merge->known, new->word);
	if (next)
		merge->known = next;
	merge->forks = !next && new->op < STEP_MOVE;
	return !next;
}

static __always_inline void add_fork(struct walker *walker)
{
	u64 word = noted(walker, walker->merge.noted - 1)->word;
	u32 from = walker->merge.known;
	struct edge *edge = places_for_edge(from, word);

	if (READ_ONCE(edge->from))
		edge++;
	if (READ_ONCE(edge->from) || __sync_val_compare_and_swap(&edge->from, 0, from))
		return;
	WRITE_ONCE(edge->word, word);
	STORE_LAST(edge->to, kflame_new_branch(walker));
}

/* The counter must be one that a map keeps. */
__noinline int kflame_remember(struct walk *walk, u32 counter)
{
	u64 hook = walk ? walk->key.hook : settings.hooks, *root, old, branch;
	struct walker *walker;
	u32 steps;

	barrier_var(hook);
	if (!walk || hook >= settings.hooks || READ_ONCE(serials.steps_used) >= TABLE_STEPS ||
	    !may_walk())
		return 0;
	root = root_of(hook);
	walker = &walk->walker;
	/* That there is a frame past the depth matters, but not which. */
	steps = walk->key.cut ? walker->steps_to[(walk->at.taken - 1) % FRAME_SLOTS]
			      : walker->steps;
	if (walker->steps >= MAX_NOTED_STEPS || steps > walker->repeatable_steps)
		return 0;
	walker->steps = steps;
	note(walker, STEP_COUNT, counter);

	old = READ_ONCE(*root);
	walker->merge = (struct merge){.known = old};
	if (old >> 32 == walk->at.generation) {
		bpf_loop(walker->steps, kflame_compare_step, &walker, 0);
		if (walker->merge.forks)
			add_fork(walker);
	} else if ((branch = kflame_new_branch(walker))) {
		__sync_val_compare_and_swap(root, old, (u64)walk->at.generation << 32 | branch);
	}
	return 0;
}
