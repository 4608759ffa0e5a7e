/* Takes a hook's stack, by the walker or by the kernel's unwinder. */
#pragma once

#include "stack/audit.h"
#include "stack/kernel_unwinder.h"
#include "stack/modules.h"
#include "stack/take_frames.h"

/* Room for a stack that is deeper than any before it. The default depth always has enough. */
#define SPARE_FRAMES 36
/* What usually lies between a tracepoint's program and the function that has the tracepoint */
#define FRAMES_OF_PROBE 4

static __always_inline bool is_function(enum hook_kind kind)
{
	return kind <= HOOK_RETURN_KPROBE;
}

/* User space adds the hooked function, which some probes leave out. */
static __always_inline u32 frames_wanted(enum hook_kind kind)
{
	return settings.depth - is_function(kind);
}

/* Global, so that it is verified once. */
__noinline int kflame_take_plain_records(struct walk *walk)
{
	if (walk)
		take_plain_records(&walk->walker, &walk->raw[walk->walker.frames % FRAME_SLOTS]);
	return 0;
}

static long kflame_walk_frame(u32 round, struct walk **context)
{
	struct walk *walk = *context;
	struct walker *walker = &walk->walker;

	if (!next_frame(walker, &walk->row)) {
		walker->has_stopped = true;
		return 1;
	}
	walk->raw[walker->frames++ % FRAME_SLOTS] = walker->frame.ip;
	if (!settings.frame_pointers || settings.loads == LOADS_BY_HELPER)
		return 0;
	kflame_take_plain_records(walk);
	return walker->frames >= walker->frames_wanted;
}

/* Fills `raw` further, up to this many frames. */
__noinline int kflame_walk_to(struct walk *walk, u32 frames)
{
	if (!walk)
		return 0;
	walk->walker.frames_wanted = frames < FRAME_SLOTS ? frames : FRAME_SLOTS;
	bpf_loop(walk->walker.frames_wanted - walk->walker.frames, kflame_walk_frame, &walk, 0);
	return 0;
}

/* `state` is that of the first frame. Returns false if the stack is left to the kernel. */
__noinline int kflame_walk(u32 index, u32 state, u32 wanted)
{
	/* One frame past the depth tells a cut stack from a whole one. */
	u32 limit = wanted + 1 + (state == IN_PROBE ? FRAMES_OF_PROBE : 0);
	struct walk *walk = walk_at(index);

	if (!walk)
		return false;
#pragma nounroll
	for (int attempt = 0; attempt < 2; attempt++, limit = FRAME_SLOTS) {
		kflame_walk_to(walk, limit);
		kflame_take_frames(index, state, wanted, walk->walker.frames);
		/* A frame pointer can be stale, and an address with no name be no code at all. */
		if (walk->at.failed || walk->at.own_call || walk->at.has_unnamed_frame)
			return false;
		if (walk->key.cut)
			return true;
		if (walk->walker.has_stopped)
			return walk->walker.has_ended && walk->at.state != IN_INTERRUPTED_PROBE;
	}
	walk->key.cut = walk->at.irregular = true;
	return true;
}

static __always_inline bool unwind_by_walker(void *ctx, enum hook_kind kind, struct walk *walk,
					     u64 start)
{
	/* The walker starts from a function's entry. */
	if (kind == HOOK_KPROBE && generated_is_inside())
		return false;
	place_walker(&walk->walker, first_frame(ctx, kind, start), 0);
	return kflame_walk(walk->index, starts_at_caller(kind) ? IN_CALLERS : IN_PROBE,
			   frames_wanted(kind));
}

/* Unwinds no further than it must. */
static __always_inline bool unwind_by_kernel(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					     struct walk_context *context, u64 start)
{
	enum walk_state state =
		starts_at_caller(kind) && kind != HOOK_FENTRY ? AFTER_PROBE : IN_PROBE;
	u64 limit = cpu->probe_frames[kind] + frames_wanted(kind) + 1;
	struct walk *walk = context->walk;

	if (!frames_wanted(kind)) {
		/* The hook says all that is wanted. */
		take_frames(context, state, 0, 0);
		walk->key.cut = true;
		return true;
	}
	/* The helper clears all the room that it does not fill. */
	if (limit > cpu->most_frames + SPARE_FRAMES)
		limit = cpu->most_frames + SPARE_FRAMES;
	if (walk->above_walk)
		limit = MAX_FRAMES;
#pragma nounroll
	for (int attempt = 0; attempt < 2; attempt++) {
		long frames = get_frames(ctx, kind, start, walk->raw, limit);

		if (frames < 0) {
			walk->loss = LOSS_UNWINDER;
			return false;
		}
		if (frames > cpu->most_frames)
			cpu->most_frames = frames;
		take_frames(context, state, frames_wanted(kind), frames);
		if (walk->at.failed || walk->at.own_call)
			return false;
		if (frames >= settings.kernel_max_frames ||
		    (frames < limit && walk->at.state == IN_INTERRUPTED_PROBE))
			walk->key.cut = true;
		if (walk->key.cut || frames < limit)
			break;
		limit = MAX_FRAMES;
	}
	cpu->probe_frames[kind] = walk->at.first_kept;
	return true;
}

/* Leaves the stack in walk->key, or in the rows. `start` is as start_of gives it. */
static __always_inline bool unwind(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
				   struct walk_context *context, u64 start)
{
	struct walk *walk = context->walk;

	walk->hooked_address = hooked_address(ctx, kind);
	return TAKE_STACK(walk, cpu, unwind_by_walker(ctx, kind, walk, start),
			  unwind_by_kernel(ctx, kind, cpu, context, start));
}
