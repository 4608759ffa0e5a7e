/* Recognises a known stack, by repeating the steps that the walker once took along it. */
#pragma once

#include "stack/known_stacks.h"
#include "stack/walker.h"

/* Enough for a system call's usual stack, with its few frames of no fixed size. */
#define RUNS_AT_ONCE 4
#define RECALL_GOES_ON (NO_COUNTER - 1)

struct place {
	u64 base;
	u64 bp;
	/* The step that has been reached, and what it has read if it compares. */
	u64 step;
	u64 word;
};

struct window {
	u64 word[MAX_WINDOW_BYTES / sizeof(u64) + 1];
};

/* Known when this is compiled, so that each manner gets the registers to itself. */
struct manner {
	bool by_records;
	enum loads loads;
	struct window *window;
};

static __always_inline u64 word_in_window(const struct step *step, struct window *window)
{
	return *(u64 *)((void *)window + (step->offset_in_window & MAX_WINDOW_BYTES));
}

/* `base` is as checked_base gives it. */
static __always_inline u64 checked_word(const struct step *step, u64 offset, u64 base,
					struct manner manner)
{
	u64 bytes;

	/* The compiler would copy the base first. */
	asm("%0 += %1" : "+r"(offset) : "r"(base));
	if (manner.loads == LOADS_UNTYPED)
		return READ_ONCE(*(u64 *)offset);
	if (manner.loads == LOADS_BY_CAST)
		return load_word(offset, true);
	bytes = step->window_bytes & MAX_WINDOW_BYTES;
	if (bytes)
		bpf_probe_read_kernel(manner.window, bytes, (void *)offset);
	return word_in_window(step, manner.window);
}

static __always_inline u64 checked_base(u64 base, struct manner manner)
{
	return manner.loads == LOADS_UNTYPED ? (u64)bpf_rdonly_cast((void *)base, 0) : base;
}

static __always_inline u64 word_of_record(struct place *at, struct manner manner)
{
	const u64 *record = manner.window->word;

	at->base = at->bp;
	if (manner.loads == LOADS_BY_HELPER)
		bpf_probe_read_kernel(manner.window, FRAME_RECORD_BYTES, (void *)at->base);
	else
		record = two_words_at(at->base);
	at->bp = READ_ONCE(record[0]);
	return without_signature(READ_ONCE(record[1]));
}

/* In C, all exits would share one load, and every step would move a pointer for it. */
#define LEAVE_AT(i)                                                                                \
	asm("%0 = *(u16 *)(%1 + %2)"                                                               \
	    : "=r"(index)                                                                          \
	    : "r"(steps), "i"((i) * sizeof(*steps) + __builtin_offsetof(struct step, index)));     \
	return index;

#define STEP(i)                                                                                    \
	if (manner.by_records) {                                                                   \
		if (unlikely(steps[i].op != STEP_RECORD))                                          \
			goto leave_at_##i;                                                         \
		if (unlikely(at->bp - at->base > MAX_FRAME_BYTES))                                 \
			return 0;                                                                  \
		at->word = word_of_record(at, manner);                                             \
	} else {                                                                                   \
		offset = steps[i].offset;                                                          \
		if (unlikely(!offset))                                                             \
			goto leave_at_##i;                                                         \
		at->word = checked_word(&steps[i], offset, base, manner);                          \
	}                                                                                          \
	if (i == RUN_STEPS - 1 || unlikely(at->word != steps[i].word)) {                           \
		leave_at_##i : LEAVE_AT(i)                                                         \
	}
#define FOUR_STEPS(a, b, c, d) STEP(a) STEP(b) STEP(c) STEP(d)

/* Takes steps of the commonest kind while they match. Returns the last that it has come to. */
static __always_inline u64 take_run(const struct step *steps, struct place *at,
				    struct manner manner)
{
	u64 base = checked_base(at->base, manner), index, offset;

	FOUR_STEPS(0, 1, 2, 3);
	FOUR_STEPS(4, 5, 6, 7);
	FOUR_STEPS(8, 9, 10, 11);
	FOUR_STEPS(12, 13, 14, 15);
}

static __always_inline bool take_move(const struct step *step, u32 op, struct place *at,
				      struct manner manner)
{
	u64 pointer;

	if (op & MOVE_LOADS_BP)
		at->bp = manner.loads == LOADS_BY_HELPER && step->offset_in_window & BP_IN_WINDOW
				 ? word_in_window(step, manner.window)
				 : load_word(at->base + step->move.bp_slot,
					     manner.loads != LOADS_BY_HELPER);
	pointer = op & MOVE_BY_LINK
			  ? load_word(at->base + step->move.link, manner.loads != LOADS_BY_HELPER)
			  : at->bp;
	if (unlikely(pointer - at->base - step->move.sp > MAX_FRAME_BYTES) &&
	    !on_task_stack(pointer))
		return false;
	at->base = pointer - BASE_BELOW_POINTER;
	return true;
}

/* The step after the one that a run has come to, or 0. */
static __always_inline u64 step_after_run(const struct step *step, u32 op, struct place *at,
					  struct manner manner)
{
	if (op >= STEP_MOVE)
		return take_move(step, op, at, manner) ? at->step + 1 : 0;
	if (op == STEP_GIVE_UP)
		return 0;
	if (manner.by_records && op == STEP_CHECK)
		at->word = load_word(at->base + (s16)step->offset, manner.loads != LOADS_BY_HELPER);
	return at->word == step->word ? at->step + 1 : step_after_fork(at->step, at->word);
}

/* Returns a counter, NO_COUNTER, or RECALL_GOES_ON with the place brought up to date. */
static __always_inline u32 take_runs(struct place *place, struct manner manner)
{
	struct place at = *place;

#pragma nounroll
	for (u64 runs = 0;; runs++) {
		const struct step *step = step_at(at.step);
		u32 op = step->op;
		u64 next;

		if (op == STEP_COUNT)
			return step->word;
		barrier_var(runs);
		if (runs == RUNS_AT_ONCE)
			break;
		next = step_after_run(step, op, &at, manner);
		if (!next)
			return NO_COUNTER;
		at.step = take_run(step_at(next), &at, manner);
	}
	*place = at;
	return RECALL_GOES_ON;
}

static __always_inline bool by_records(void)
{
	return HAS_LINK_REGISTER || settings.frame_pointers;
}

/* Global, so that each is verified once however deep the stacks are. */
#define DEFINE_RUNS(name, ...)                                                                     \
	__noinline u32 name(struct place *place)                                                   \
	{                                                                                          \
		return place ? take_runs(place, (struct manner){__VA_ARGS__}) : NO_COUNTER;        \
	}

DEFINE_RUNS(kflame_runs_by_records, true, LOADS_BY_CAST)
DEFINE_RUNS(kflame_runs_by_casts, false, LOADS_BY_CAST)
DEFINE_RUNS(kflame_runs_untyped, false, LOADS_UNTYPED)

__noinline u32 kflame_runs_by_helper(struct place *place, struct window *window)
{
	if (!place || !window)
		return NO_COUNTER;
	return by_records() ? take_runs(place, (struct manner){true, LOADS_BY_HELPER, window})
			    : take_runs(place, (struct manner){false, LOADS_BY_HELPER, window});
}

static __always_inline u32 take_some_runs(struct place *place, struct window *window)
{
	if (window)
		return kflame_runs_by_helper(place, window);
	if (by_records())
		return kflame_runs_by_records(place);
	return settings.loads == LOADS_BY_CAST ? kflame_runs_by_casts(place)
					       : kflame_runs_untyped(place);
}

static __always_inline u32 take_all_runs(struct place *place, struct window *window)
{
	u32 counter = take_some_runs(place, window);

	for (u32 runs = 0; unlikely(counter == RECALL_GOES_ON) && runs < 2 * settings.depth;
	     runs += RUNS_AT_ONCE)
		counter = take_some_runs(place, window);
	return counter;
}

/*
 * Apart, so that the window takes no room in the frames that lie beneath a walk. A first word of 0
 * has yet to be read.
 */
__noinline u32 kflame_recall_by_helper(struct place *place)
{
	struct window window = {};

	if (place && !by_records()) {
		u64 word = checked_word(step_at(place->step), 0, place->base,
					(struct manner){false, LOADS_BY_HELPER, &window});

		if (!place->word)
			place->word = is_return_trampoline(word)
					      ? kflame_true_address(word, place->base)
					      : word;
	}
	return take_all_runs(place, &window);
}

static __always_inline u64 take_direct_run(const struct step *steps, struct place *at)
{
	if (by_records())
		return take_run(steps, at, (struct manner){true, LOADS_BY_CAST});
	if (settings.loads == LOADS_BY_CAST)
		return take_run(steps, at, (struct manner){false, LOADS_BY_CAST});
	return take_run(steps, at, (struct manner){false, LOADS_UNTYPED});
}

/* The counter of the current stack, or a number that is none if it is not a known one. */
static __always_inline u32 recall(void *ctx, enum hook_kind kind, u64 hook, u64 start)
{
	struct place at, place;
	const struct step *step;
	struct frame frame;
	u64 root;

	barrier_var(hook);
	if (unlikely(hook >= settings.hooks))
		return NO_COUNTER;
	root = READ_ONCE(*root_of(hook));
	/* Code that is on this stack was loaded before now, and stays so. */
	if (unlikely(root >> 32 != READ_ONCE(control.generation)))
		return NO_COUNTER;
	step = step_at(root);
	frame = settings.loads == LOADS_BY_HELPER && !by_records() && is_kprobe_entry(kind)
			? unread_caller(ctx)
			: first_frame(ctx, kind, start);
	at = (struct place){frame.sp - CALL_BYTES, frame.bp, .word = frame.ip};
	/* Most stacks of a few frames need one run, and no call. */
	if (settings.loads != LOADS_BY_HELPER && likely(at.word == step->word)) {
		at.step = take_direct_run(step + 1, &at);
		step = step_at(at.step);
		/* A system call's frame has no fixed size, so a whole stack needs a second. */
		if (unlikely(step->op != STEP_COUNT) && step->op == (STEP_MOVE | MOVE_LOADS_BP)) {
			if (!take_move(step, STEP_MOVE | MOVE_LOADS_BP, &at,
				       (struct manner){.loads = LOADS_BY_CAST}))
				return NO_COUNTER;
			at.step = take_direct_run(step + 1, &at);
			step = step_at(at.step);
		}
		if (likely(step->op == STEP_COUNT))
			return step->word;
	} else {
		at.step = step->index;
		if (frame.ip && is_return_trampoline(frame.ip))
			at.word = true_address(&frame);
	}
	place = at;
	return settings.loads == LOADS_BY_HELPER ? kflame_recall_by_helper(&place)
						 : take_all_runs(&place, NULL);
}
