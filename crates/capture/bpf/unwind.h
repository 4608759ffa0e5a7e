/* Asks the kernel's unwinder for the stack, and drops the frames that tracing itself put there. */
#pragma once

#include "anchor.h"
#include "kernel_unwinder.h"
#include "names.h"

#define NO_FREE_WALK -1
#define WALK_REENTERED -2
#define ON_TASK_STACK 1ULL
#define ON_OTHER_STACK 2ULL
#define RECENT_FRAMES 256
#define PLAIN_FRAMES_AT_ONCE 16
/* Room for a stack that is deeper than any before it. The default depth always has enough. */
#define SPARE_FRAMES 36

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

struct split_key {
	u32 stack;
	u32 origin;
	u64 value[MAX_LABEL_BYTES / sizeof(u64)];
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
	/* Indexes into `raw` of the first frame that was kept, and of the first a layout holds. */
	u32 first_kept;
	u32 first_in_layout;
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
	u64 interrupt_entries[2];
};

/* What known_frames says of a frame, where it takes no helper call to find. */
struct recent_frame {
	u64 address;
	/* From the top: the generation, a byte of frame_key's flags and the class, and the name */
	u64 facts;
};

#define RECENT_NAME_BITS 24
#define RECENT_CLASS_BITS 4

struct walk {
	/* 0 if free; else the task that is using it, marked with the stack that it is on */
	u64 user;
	/* An interrupt has broken into another walk, whose frames are on this stack. */
	u32 above_walk;
	/* For global functions: on 6.1, what their arguments point at cannot be a map's key. */
	u32 index;
	/* Where the hooked function starts, or a little way into it */
	u64 hooked_address;
	/* The enum loss to blame if the hit cannot be counted */
	u64 loss;
	struct walk_progress at;
	/* With the key, it makes a stack's record. */
	u32 record_start[__builtin_offsetof(struct stack_header, hook) / sizeof(u32)];
	struct stack_key key;
	struct split_key split;
	struct row row;
	u64 raw[FRAME_SLOTS];
	struct recent_frame recent[RECENT_FRAMES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WALKS_PER_CPU);
	__type(key, u32);
	__type(value, struct walk);
} walks SEC(".maps");

struct walk_context {
	struct walk *walk;
	/* Where the rows transport wants the names. */
	struct row *rows;
};

static __always_inline struct walk *walk_at(u32 index)
{
	return bpf_map_lookup_elem(&walks, &index);
}

static __always_inline u64 stack_mark(void *ctx, enum hook_kind kind)
{
	return on_task_stack(anchor_of(ctx, kind)) ? ON_TASK_STACK : ON_OTHER_STACK;
}

/*
 * Returns a free walk's index, or an error. A walk calls much of the kernel, and takes a ring's
 * lock; a hook in any of that must not start another.
 */
__noinline int kflame_claim(u64 mark)
{
	u64 task = bpf_get_current_task();
	u64 above_walk = false;

	for (u32 i = 0; i < WALKS_PER_CPU; i++) {
		struct walk *walk = walk_at(i);
		u64 user = walk ? READ_ONCE(walk->user) : 0;

		if (!user)
			continue;
		if ((user & ~(ON_TASK_STACK | ON_OTHER_STACK)) != task) {
			/* That task may have been preempted in the kernel's unwinder. */
			if (settings.preemptible && !settings.has_preempt_kfuncs)
				return NO_FREE_WALK;
			continue;
		}
		if (user & mark)
			return WALK_REENTERED;
		above_walk = true;
	}
	for (u32 i = 0; i < WALKS_PER_CPU; i++) {
		struct walk *walk = walk_at(i);

		if (walk && !__sync_val_compare_and_swap(&walk->user, 0, task | mark)) {
			walk->above_walk = above_walk;
			walk->index = i;
			walk->loss = LOSS_RING;
			return i;
		}
	}
	return NO_FREE_WALK;
}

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

/* Moves the walk's state past a frame, and says whether the frame is tracing machinery. */
static __always_inline bool drops(struct walk *walk, u32 class, u32 index)
{
	struct walk_progress *at = &walk->at;
	u32 state = at->state;

	if (state == IN_PROBE && class >= FRAME_GLUE) {
		/* Frames up to the one that holds the program's context lie below the anchor. */
		if (class >= FRAME_TRANSIENT)
			at->first_in_layout = index + 1;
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
		if (walk->raw[index] - walk->hooked_address <= MAX_ENTRY_BYTES)
			return true;
	} else if (class == FRAME_ENTRY) {
		return state == AFTER_TRAMPOLINE && !settings.jumps_to_trampolines;
	}
	/*
	 * ftrace's own trampolines have no names. Frame pointers skip the guard between one and a
	 * function that was interrupted before it had pushed its frame.
	 */
	if (settings.frame_pointers && class == FRAME_UNNAMED && at->kept_at_interrupt &&
	    walk->key.frames == at->kept_at_interrupt + 1)
		class = FRAME_GUARD;
	if (class == FRAME_OWN_PROGRAM || (class == FRAME_GUARD && at->kept_at_interrupt) ||
	    (at->after_interrupt && (class >= FRAME_TRAMPOLINE || class == FRAME_GLUE))) {
		/* The frames since the interrupt are helpers that the probe called. */
		walk->key.frames = at->kept_at_interrupt;
		walk->key.cut = false;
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
	/* A frame past the depth must not change the stack, since a layout would not see it. */
	if (walk->key.frames >= at->wanted && at->kept_at_interrupt && !at->expects_probe) {
		walk->key.cut = true;
		return 1;
	}
	if (!identify(walk, walk->raw[index], &frame)) {
		at->failed = true;
		return 1;
	}
	if (drops(walk, frame.class, index)) {
		at->after_interrupt = false;
		return 0;
	}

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
	walk->key.frames = kept + 1;
	at->hash = hash_with(at->hash, frame.name);
	at->has_single_use_name |= !!(frame.name & SINGLE_USE_NAME);
	at->after_interrupt = frame.class == FRAME_INTERRUPT;
	if (at->after_interrupt || frame.class == FRAME_PREEMPTION)
		at->kept_at_interrupt = kept + 1;
	if (at->after_interrupt)
		at->interrupt_entries[index / 64] |= 1ULL << (index % 64);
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

static __always_inline bool is_function(enum hook_kind kind)
{
	return kind <= HOOK_RETURN_KPROBE;
}

static __always_inline bool starts_in_probe(enum hook_kind kind)
{
	/* arm64 hooks a stub, which the tracepoint's iterator has called unless it was inlined. */
	if (kind == HOOK_ITERATOR)
		return HAS_LINK_REGISTER;
	return !is_kprobe_entry(kind) && kind != HOOK_RETURN_KPROBE;
}

static __always_inline void take_frames_by(struct walk_context *context, enum hook_kind kind,
					   u32 frames)
{
	struct walk *walk = context->walk;

	walk->at = (struct walk_progress){
		.state = starts_in_probe(kind) ? IN_PROBE : AFTER_PROBE,
		/* User space adds the hooked function, which some probes leave out. */
		.wanted = settings.depth - is_function(kind),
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
__noinline int kflame_take_frames(u32 index, u32 kind, u32 frames)
{
	struct walk_context context = {walk_at(index)};

	if (context.walk && !settings.rows)
		take_frames_by(&context, kind, frames);
	return 0;
}

static __noinline void kflame_take_rows(struct walk_context *context, u32 kind, u32 frames)
{
	take_frames_by(context, kind, frames);
}

static __always_inline void take_frames(struct walk_context *context, u32 kind, u32 frames)
{
	if (settings.rows)
		kflame_take_rows(context, kind, frames);
	else
		kflame_take_frames(context->walk->index, kind, frames);
}

/* Leaves the stack in walk->key, or in the rows. Unwinds no further than it must. */
static __always_inline bool unwind(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
				   struct walk_context *context)
{
	struct walk *walk = context->walk;
	/* One frame past the depth tells a cut stack from a whole one. */
	u64 limit = cpu->probe_frames[kind] + settings.depth - is_function(kind) + 1;

	if (is_function(kind) && settings.depth == 1) {
		/* The hook says all that is wanted. */
		take_frames(context, kind, 0);
		walk->key.cut = true;
		return true;
	}
	/* The helper clears all the room that it does not fill. */
	if (limit > cpu->most_frames + SPARE_FRAMES)
		limit = cpu->most_frames + SPARE_FRAMES;
	if (walk->above_walk)
		limit = MAX_FRAMES;
	walk->hooked_address = hooked_address(ctx, kind);
#pragma nounroll
	for (int attempt = 0; attempt < 2; attempt++) {
		long frames = get_frames(ctx, kind, walk->raw, limit);

		if (frames < 0) {
			walk->loss = LOSS_UNWINDER;
			return false;
		}
		if (frames > cpu->most_frames)
			cpu->most_frames = frames;
		take_frames(context, kind, frames);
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

/* For a stack that is no hit's, so that the books need not know. NULL if none is free. */
static __always_inline struct walk *claim_walk(u64 mark, u32 hook)
{
	struct walk *walk = walk_at(kflame_claim(mark));

	if (walk) {
		walk->key.hook = hook;
		walk->split = (struct split_key){};
	}
	return walk;
}

/* NULL if there is none to be had, and then the hit is already in the books. */
static __always_inline struct walk *begin_walk(void *ctx, enum hook_kind kind, u32 hook,
					       struct cpu_area *cpu)
{
	int claimed = kflame_claim(stack_mark(ctx, kind));
	struct walk *walk = walk_at(claimed);

	if (walk) {
		walk->key.hook = hook;
		walk->at.own_call = false;
	} else if (claimed == WALK_REENTERED) {
		bump(cpu->books.reentered);
	} else {
		lose_hit(cpu, LOSS_UNWINDER);
	}
	return walk;
}

static __always_inline void release_walk(struct walk *walk)
{
	barrier();
	WRITE_ONCE(walk->user, 0);
}

static __always_inline void end_walk(struct walk *walk, struct cpu_area *cpu, bool counted)
{
	if (!counted && walk->at.own_call)
		bump(cpu->books.reentered);
	else if (!counted)
		lose_hit(cpu, walk->loss);
	release_walk(walk);
}

static __always_inline struct stack_header header_of(enum record_kind kind, u32 counter,
						     const struct stack_key *key)
{
	return (struct stack_header){kind, counter, .hook = key->hook, key->frames, key->cut};
}
