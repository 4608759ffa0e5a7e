/* Names a stack's addresses, and keeps those of its frames that are wanted. */
#pragma once

#include "stack/walk.h"

#define PLAIN_FRAMES_AT_ONCE 16

static __always_inline struct recent_frame *recent_frame(struct walk *walk, u64 address)
{
	return &walk->recent[address / sizeof(struct recent_frame) % RECENT_FRAMES];
}

static __always_inline bool is_known(struct walk *walk, const struct frame_key *key,
				     struct frame_info *frame)
{
	struct recent_frame *recent = recent_frame(walk, key->address);
	u64 when = (u64)walk->at.generation << 4 | key->exact << 1 | key->in_probe;
	u64 facts = recent->facts;
	struct frame_info *known;

	if (recent->address == key->address &&
	    facts >> (RECENT_NAME_BITS + RECENT_CLASS_BITS) == when) {
		frame->name = facts % (1 << RECENT_NAME_BITS);
		frame->class = (facts >> RECENT_NAME_BITS) % (1 << RECENT_CLASS_BITS);
		return true;
	}
	known = bpf_map_lookup_elem(&known_frames, key);
	if (!known || known->generation != walk->at.generation)
		return false;
	*frame = *known;
	facts = (when << RECENT_CLASS_BITS | frame->class) << RECENT_NAME_BITS | frame->name;
	if (frame->name < 1 << RECENT_NAME_BITS)
		*recent = (struct recent_frame){key->address, facts};
	return true;
}

static __always_inline bool identify(struct walk *walk, u64 address, struct frame_info *frame)
{
	struct frame_key key = {address, walk->at.after_interrupt, walk->at.state == IN_PROBE};
	int class;

	if (!settings.rows && is_known(walk, &key, frame))
		return true;
	class = kflame_name(&walk->row, address, key.exact);
	if (class < 0)
		return false;
	frame->class = class;
	if (settings.rows)
		return true;
	frame->generation = walk->at.generation;
	frame->name = kflame_name_id(&walk->row);
	if (!frame->name)
		return false;
	if (!(frame->name & SINGLE_USE_NAME) && (class < FRAME_TRANSIENT || key.in_probe))
		bpf_map_update_elem(&known_frames, &key, frame, BPF_ANY);
	return true;
}

static __always_inline u32 hash_with(u32 hash, u32 word)
{
	return (hash + word) * 0x9e3779b1;
}

/* Returns 1 if the walk is over. */
static __always_inline long take_frame(u32 index, struct walk_context *context)
{
	struct walk *walk = context->walk;
	struct walk_progress *at = &walk->at;
	struct frame_info frame = {};
	u64 kept;

	/* The unwinder could not undo a return probe, so the true caller is unknown. */
	if (is_return_trampoline(walk->raw[index]) && !at->after_interrupt) {
		walk->key.cut = at->irregular = true;
		return 1;
	}
	/* A frame past the depth must not change the stack, since no check of a known one sees it.
	 */
	if (walk->key.frames >= at->wanted && at->kept_at_interrupt && !at->expects_probe) {
		walk->key.cut = true;
		return 1;
	}
	if (!identify(walk, walk->raw[index], &frame)) {
		at->failed = true;
		return 1;
	}
	at->has_unnamed_frame |= frame.class == FRAME_UNNAMED;
	if (drops(at, &walk->key, frame.class,
		  walk->raw[index] - walk->hooked_address <= MAX_ENTRY_BYTES))
		return 0;

	kept = walk->key.frames;
	if (!kept)
		at->first_kept = index;
	if (kept >= at->wanted) {
		walk->key.cut = true;
		at->after_interrupt = false;
		return !(at->expects_probe && at->kept_at_interrupt);
	}
	barrier_var(kept);
	if (kept >= settings.depth)
		return 1;
	if (settings.rows)
		context->rows[kept] = walk->row;
	walk->key.name[kept % FRAME_SLOTS] = frame.name;
	keep_frame(at, &walk->key, frame.class);
	at->hash = hash_with(at->hash, frame.name);
	at->has_single_use_name |= !!(frame.name & SINGLE_USE_NAME);
	return 0;
}

/* What take_frame does with plain callers that were met lately, in a fraction of the time. */
__noinline int kflame_take_plain_frames(struct walk *walk)
{
	u64 index, kept, count, plain;
	const u64 *raw;
	u32 *names, hash;
	int i;

	if (!walk)
		return 0;
	index = walk->at.taken;
	kept = walk->key.frames;
	count = walk->at.wanted - kept;
	if (count > walk->at.unwound - index)
		count = walk->at.unwound - index;
	raw = &walk->raw[index % FRAME_SLOTS];
	names = &walk->key.name[kept % FRAME_SLOTS];
	plain = (u64)walk->at.generation << (32 - RECENT_NAME_BITS);
	hash = walk->at.hash;
#pragma unroll
	for (i = 0; i < PLAIN_FRAMES_AT_ONCE; i++) {
		const struct recent_frame *recent = recent_frame(walk, raw[i]);
		u64 name = recent->facts;

		if (i == count || recent->address != raw[i] || name >> RECENT_NAME_BITS != plain)
			break;
		names[i] = name;
		hash = hash_with(hash, name);
	}
	walk->at.taken += i;
	walk->key.frames += i;
	walk->at.hash = hash;
	return 0;
}

static long kflame_take_frame(u32 round, struct walk_context *context)
{
	struct walk *walk = context->walk;
	struct walk_progress *at = &walk->at;

	if (take_frame(at->taken++ % FRAME_SLOTS, context))
		return 1;
	if (!settings.rows && at->state == IN_CALLERS && !at->after_interrupt && walk->key.frames)
		kflame_take_plain_frames(walk);
	return at->taken >= at->unwound;
}

/* No name is 0, so what earlier stacks have left ends at the first. */
static long kflame_clear_name(u32 index, struct walk_context *context)
{
	struct stack_key *key = &context->walk->key;
	u32 *name = &key->name[(key->frames + index) % FRAME_SLOTS];
	bool was_clear = !*name;

	*name = 0;
	return was_clear;
}

static __always_inline void keep_innermost(struct walk_context *context, u32 frames)
{
	context->walk->key.frames = frames;
	context->walk->key.cut = false;
	bpf_loop(settings.depth - frames, kflame_clear_name, context, 0);
}

/* `state` is that of the first frame. */
static __always_inline void take_frames_by(struct walk_context *context, enum walk_state state,
					   u32 wanted, u32 frames)
{
	struct walk *walk = context->walk;

	walk->at = (struct walk_progress){
		.state = state,
		.wanted = wanted,
		.expects_probe = walk->above_walk,
		.irregular = walk->above_walk,
		.generation = READ_ONCE(control.generation),
		.unwound = frames,
		.hash = hash_with(0, walk->key.hook),
	};
	walk->key.frames = 0;
	walk->key.cut = false;
	bpf_loop(frames, kflame_take_frame, context, 0);
	/* The unwinder gave up before the interrupted probe, whose helpers these last frames are.
	 */
	if (walk->at.expects_probe && walk->at.kept_at_interrupt) {
		walk->key.frames = walk->at.kept_at_interrupt;
		walk->key.cut = true;
	}
	if (!settings.rows)
		bpf_loop(settings.depth - walk->key.frames, kflame_clear_name, context, 0);
}

/* Global, so that it is verified once. It cannot be given rows, whose size is a setting. */
__noinline int kflame_take_frames(u32 index, u32 state, u32 wanted, u32 frames)
{
	struct walk_context context = {walk_at(index)};

	if (context.walk && !settings.rows)
		take_frames_by(&context, state, wanted, frames);
	return 0;
}

static __noinline void kflame_take_rows(struct walk_context *context, u32 state, u32 wanted,
					u32 frames)
{
	take_frames_by(context, state, wanted, frames);
}

static __always_inline void take_frames(struct walk_context *context, u32 state, u32 wanted,
					u32 frames)
{
	if (settings.rows)
		kflame_take_rows(context, state, wanted, frames);
	else
		kflame_take_frames(context->walk->index, state, wanted, frames);
}
