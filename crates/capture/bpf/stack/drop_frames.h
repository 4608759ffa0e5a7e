/*
 * Decides which frames of a stack are there only because of tracing. It needs only `settings`, so
 * that tests/drop_frames.c can run it on the host.
 */
#pragma once

#include "common/shared.h"

#ifdef __bpf__
#include "common/state.h"
#endif

enum walk_state {
	/* Among the frames of the probe that is running now */
	IN_PROBE,
	/* Among those of a probe that an interrupt broke into */
	IN_INTERRUPTED_PROBE,
	/* The hooked address may come next. */
	AFTER_PROBE,
	/* The function that a trampoline serves may come next, a second time. */
	AFTER_TRAMPOLINE,
	IN_CALLERS,
};

struct stack_key {
	u32 hook;
	u16 frames;
	u16 cut;
	u32 name[FRAME_SLOTS];
};

struct walk_progress {
	u32 state;
	u32 wanted;
	u32 generation;
	/* Of the frames in `raw`: how many there are, and how many have been dealt with */
	u32 unwound;
	u32 taken;
	/* Of the names so far. It is never taken for the stack itself. */
	u32 hash;
	/* The index into `raw` of the first frame that was kept */
	u32 first_kept;
	/* The frames that were kept, up to the last interrupt or preemption */
	u32 kept_at_interrupt;
	bool after_interrupt;
	bool failed;
	/* A kflame program made this call itself. */
	bool own_call;
	/* A probe's frames lie ahead, even if past the depth. */
	bool expects_probe;
	/* Its frames are not simply those on the stack, or not there to stay. */
	bool irregular;
	bool has_single_use_name;
	bool has_unnamed_frame;
};

static __always_inline bool is_machinery(struct walk_progress *at, struct stack_key *key, u32 class,
					 bool is_at_hook)
{
	u32 state = at->state;

	if (state == IN_PROBE && class >= FRAME_GLUE) {
		if (class == FRAME_TRAMPOLINE)
			at->state = AFTER_PROBE;
		return true;
	}
	/* Glue can be so short that its call looks like a function's hook. */
	if (state == IN_PROBE && class == FRAME_ENTRY && at->wanted == settings.depth)
		return true;
	if (state == IN_INTERRUPTED_PROBE && class >= FRAME_GLUE)
		return true;
	at->state = IN_CALLERS;
	/* A caller with no hook of its own can make a call as early as a hook would. */
	if (state == IN_PROBE || state == AFTER_PROBE) {
		if (is_at_hook)
			return true;
	} else if (class == FRAME_ENTRY) {
		return state == AFTER_TRAMPOLINE && !settings.jumps_to_trampolines;
	}
	/*
	 * ftrace's own trampolines have no names. Frame pointers skip the guard between one and a
	 * function that was interrupted before it had pushed its frame.
	 */
	if (settings.frame_pointers && class == FRAME_UNNAMED && at->kept_at_interrupt &&
	    key->frames == at->kept_at_interrupt + 1)
		class = FRAME_GUARD;
	if (class == FRAME_OWN_PROGRAM || (class == FRAME_GUARD && at->kept_at_interrupt) ||
	    (at->after_interrupt && (class >= FRAME_TRAMPOLINE || class == FRAME_GLUE))) {
		/* The frames since the interrupt are helpers that the probe called. */
		key->frames = at->kept_at_interrupt;
		key->cut = false;
		/* A helper of the unwinder can look like glue, and lie above more of them. */
		at->expects_probe &= class != FRAME_OWN_PROGRAM;
		at->own_call |= !at->kept_at_interrupt;
		at->state = IN_INTERRUPTED_PROBE;
		at->irregular = true;
		return true;
	}
	if (class >= FRAME_TRANSIENT)
		at->irregular = true;
	/* Somebody else's program is a caller like any other, and so is what ran it. */
	if (class == FRAME_PROGRAM)
		at->kept_at_interrupt = 0;
	if (class == FRAME_TRAMPOLINE)
		at->state = AFTER_TRAMPOLINE;
	return class == FRAME_TRAMPOLINE;
}

/*
 * Moves past the next frame outwards, and says whether to leave it out. That may take frames that
 * were kept with it. `is_at_hook` says that its address is the hooked one.
 */
static __always_inline bool drops(struct walk_progress *at, struct stack_key *key, u32 class,
				  bool is_at_hook)
{
	if (!is_machinery(at, key, class, is_at_hook))
		return false;
	at->after_interrupt = false;
	return true;
}

static __always_inline void keep_frame(struct walk_progress *at, struct stack_key *key, u32 class)
{
	key->frames++;
	at->after_interrupt = class == FRAME_INTERRUPT;
	if (at->after_interrupt || class == FRAME_PREEMPTION)
		at->kept_at_interrupt = key->frames;
}
