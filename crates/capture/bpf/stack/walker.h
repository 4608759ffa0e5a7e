/*
 * Follows a stack from frame to frame, and notes each read as a step. The steps are all that a
 * later hit must repeat to have the same stack. A step's offsets count from a base, which moves
 * wherever the way to the next frame is a pointer.
 */
#pragma once

#include "stack/first_frame.h"
#include "stack/step.h"

#if !HAS_LINK_REGISTER
#include "stack/orc.h"
#endif

#define MAX_NOTED_STEPS 256
#define PLAIN_RECORDS_AT_ONCE 16
/* A return address can lie right below a pointer, and no check may have an offset of 0. */
#define BASE_BELOW_POINTER (2 * CALL_BYTES)
#define SAVED_AT(member) __builtin_offsetof(struct saved_registers, member)

/* How far the steps have been added to the table of known stacks */
struct merge {
	u32 noted;
	/* Indexes into the table */
	u32 known;
	u32 branch;
	u32 fetcher;
	u32 forks;
};

struct walker {
	struct frame frame;
	/* Where the frame pointer has been saved, if `frame` does not have it yet; or 0 */
	u64 bp_slot;
	/* The pt_regs of a frame that was interrupted, or 0 */
	u64 regs;
	u64 base;
	u64 stack_top;
	/* The address is an interrupted instruction, not a return address. */
	u32 exact;
	/* At the stack's end, or at a frame that it cannot get past */
	u32 has_stopped;
	u32 has_ended;
	u32 frames;
	u32 frames_wanted;
	u32 steps;
	/* Later steps depend on more than the words that they read. */
	u32 repeatable_steps;
	/* How many steps show that there is a next frame */
	u32 steps_to_next;
	struct return_search returns;
	struct merge merge;
#if !HAS_LINK_REGISTER
	struct orc_search orc;
#endif
	/* That number, for each frame */
	u8 steps_to[FRAME_SLOTS];
	struct step step[MAX_NOTED_STEPS];
};

static __always_inline struct step *note(struct walker *walker, enum step_op op, u64 word)
{
	struct step *step = &walker->step[walker->steps++ % MAX_NOTED_STEPS];

	*step = (struct step){.word = word, .op = op};
	return step;
}

static __always_inline void end_repeatable_steps(struct walker *walker, u32 steps)
{
	if (steps < walker->repeatable_steps)
		walker->repeatable_steps = steps;
}

static __always_inline u64 read_slot(struct walker *walker, u64 slot)
{
	u64 word = word_at(slot);

	if (settings.remember)
		note(walker, STEP_CHECK, word)->offset = slot - walker->base;
	return word;
}

/*
 * A stale pointer could lead to a device's registers, where even a read has effects. So a pointer
 * must lead outwards: less far than a guard page is wide, or to the task's stack.
 */
static __always_inline bool leads_outwards(u64 pointer, u64 sp, u64 stack_top)
{
	if (likely(pointer - sp <= MAX_FRAME_BYTES))
		return true;
	return stack_top - pointer <= STACK_ALIGNMENT &&
	       (pointer > sp || stack_top - sp > STACK_ALIGNMENT);
}

/* Makes the word at `link` the stack pointer, or with no link the frame pointer. */
static __always_inline bool move(struct walker *walker, u64 link)
{
	struct frame *frame = &walker->frame;
	u64 base = walker->base, bp_slot = walker->bp_slot, pointer;

	if (bp_slot)
		frame->bp = word_at(bp_slot);
	pointer = link ? word_at(link) : frame->bp;
	if (!leads_outwards(pointer, frame->sp, walker->stack_top))
		return false;
	if (bp_slot && bp_slot < base)
		end_repeatable_steps(walker, walker->steps);
	if (settings.remember)
		note(walker, STEP_MOVE | (bp_slot ? MOVE_LOADS_BP : 0) | (link ? MOVE_BY_LINK : 0),
		     0)
			->move = (struct move){bp_slot ? bp_slot - base : 0, link ? link - base : 0,
					       frame->sp - base};
	walker->bp_slot = 0;
	frame->sp = pointer;
	walker->base = pointer - BASE_BELOW_POINTER;
	return true;
}

__noinline int kflame_move(struct walker *walker, u64 link)
{
	return walker && move(walker, link);
}

/* To the frame that an interrupt or an exception has saved. Returns false if there is none. */
static __always_inline bool enter_registers(struct walker *walker, u64 regs, bool has_bp)
{
	struct frame *frame = &walker->frame;

#if !HAS_LINK_REGISTER
	/* A kernel thread starts with registers of zeros. */
	u16 cs = read_slot(walker, regs + SAVED_AT(cs));

	if (cs & PRIVILEGE_LEVEL || !cs) {
		walker->has_ended = true;
		return false;
	}
#endif
	walker->steps_to_next = walker->steps;
	frame->ip = read_slot(walker, regs + SAVED_AT(ip));
	if (has_bp)
		walker->bp_slot = regs + SAVED_AT(bp);
	walker->regs = has_bp ? regs : 0;
	walker->exact = true;
	return kflame_move(walker, regs + SAVED_AT(sp));
}

static __always_inline bool take_record(struct walker *walker)
{
	struct frame *frame = &walker->frame;
	u64 record = frame->bp;

	/* The check of a known stack asks the same of a record, before it reads it. */
	if (unlikely(record - walker->base > MAX_FRAME_BYTES || record < frame->sp) &&
	    !kflame_move(walker, 0))
		return false;
	*frame = frame_after(record);
	walker->base = record;
	walker->exact = false;
	if (settings.remember)
		note(walker, STEP_RECORD, frame->ip);
	return true;
}

#if HAS_LINK_REGISTER

/* Whether the frame pointer leads to anything but another function's record. */
static __always_inline bool is_last_record(u64 sp, u64 bp, u64 stack_top)
{
	return bp == stack_top + settings.layout.frame_record;
}

static __always_inline bool step_outwards(struct walker *walker, struct row *row)
{
	struct frame *frame = &walker->frame;
	u64 record_in_regs = settings.layout.frame_record;

	if (is_last_record(frame->sp, frame->bp, walker->stack_top)) {
		walker->has_ended = true;
		return false;
	}
	if (!take_record(walker))
		return false;
	/* From 6.13 on, the record in an exception's registers is empty. */
	return likely(frame->bp) || frame->ip != without_signature(0) ||
	       enter_registers(walker, walker->base - record_in_regs, true);
}

#else

static __always_inline bool is_last_record(u64 sp, u64 bp, u64 stack_top)
{
	return bp & 1 || sp == stack_top;
}

static __always_inline bool step_by_frame_pointer(struct walker *walker)
{
	struct frame *frame = &walker->frame;

	/* Entry code points at its registers, and sets the lowest bit. */
	if (frame->bp & 1)
		return kflame_move(walker, 0) && enter_registers(walker, frame->bp - 1, true);
	walker->has_ended = frame->sp == walker->stack_top;
	return !walker->has_ended && take_record(walker);
}

/* A digit for each orc_register, from the right: its place in pt_regs */
#define ORC_REGISTER_PLACES 0x27e00ca0

/* The caller's stack pointer, where it is not simply some way above the callee's. Or 0. */
__noinline u64 kflame_follow_pointer(struct walker *walker, u64 word)
{
	union rule rule = {word};
	u64 link;

	if (!walker)
		return 0;
	if (rule.sp_reg == ORC_BP || rule.sp_reg == ORC_BP_INDIRECT || rule.bp_reg == ORC_BP) {
		if (!kflame_move(walker, 0))
			return 0;
		/* GCC has realigned the stack. */
		if (rule.bp_reg == ORC_BP)
			walker->bp_slot = walker->frame.bp + rule.bp_offset;
	}
	switch (rule.sp_reg) {
	case ORC_BP:
		return walker->frame.sp + rule.sp_offset;
	case ORC_BP_INDIRECT:
		link = walker->frame.sp + rule.sp_offset;
		break;
	case ORC_SP_INDIRECT:
		return kflame_move(walker, walker->frame.sp) ? walker->frame.sp + rule.sp_offset
							     : 0;
	default:
		link = (u64)ORC_REGISTER_PLACES >> 4 * rule.sp_reg & 0xf;
		if (!link || !walker->regs)
			return 0;
		link = walker->regs + link * sizeof(u64);
		end_repeatable_steps(walker, walker->steps);
	}
	return kflame_move(walker, link) ? walker->frame.sp : 0;
}

static __always_inline bool step_by_orc(struct walker *walker, struct row *row)
{
	struct frame *frame = &walker->frame;
	/* A call at a function's very end returns into the next one. */
	union rule rule = rule_for(&walker->orc, row, frame->ip - !walker->exact);
	u64 callee_sp = frame->sp, sp = callee_sp + rule.sp_offset;

	if (unlikely(rule.type < ORC_CALL)) {
		walker->has_ended = rule.type == ORC_END_OF_STACK;
		return false;
	}
	if (rule.sp_reg != ORC_SP || rule.bp_reg == ORC_BP)
		sp = kflame_follow_pointer(walker, rule.word);
	if (!leads_outwards(sp, frame->sp, walker->stack_top))
		return false;
	if (rule.bp_reg == ORC_PREV_SP)
		walker->bp_slot = sp + rule.bp_offset;
	frame->sp = sp;
	if (likely(rule.type == ORC_CALL)) {
		/* Tables can be wrong. By 7.3's, return_to_handler is its own caller. */
		if (unlikely(sp == callee_sp))
			return false;
		frame->ip = read_slot(walker, sp - CALL_BYTES);
		walker->regs = 0;
	} else if (!enter_registers(walker, sp - (rule.type == ORC_REGS ? 0 : SAVED_AT(ip)),
				    rule.type == ORC_REGS)) {
		return false;
	}
	walker->exact = rule.signal;
	return true;
}

static __always_inline bool step_outwards(struct walker *walker, struct row *row)
{
	return settings.frame_pointers ? step_by_frame_pointer(walker) : step_by_orc(walker, row);
}

#endif

/* Returns false if the frame's true address cannot be found. */
static __always_inline bool undo_return_probes(struct walker *walker)
{
	struct frame *frame = &walker->frame;

	if (likely(!is_return_trampoline(frame->ip)))
		return true;
	if (walker->exact)
		return false;
	/* The first address is given, and no step reads it. */
	if (walker->frames)
		end_repeatable_steps(walker, walker->steps - 1);
	frame->ip =
		without_signature(kflame_true_return(&walker->returns, frame->ip, call_key(frame)));
	return !is_return_trampoline(frame->ip);
}

/* Moves to the next frame, or the first. Returns false if there is none, or no way to it. */
static __always_inline bool next_frame(struct walker *walker, struct row *row)
{
	walker->steps_to_next = walker->steps;
	if ((walker->frames && !step_outwards(walker, row)) || !undo_return_probes(walker))
		return false;
	if (!walker->frames && settings.remember)
		note(walker, STEP_FIRST, walker->frame.ip);
	walker->steps_to[walker->frames % FRAME_SLOTS] = walker->steps_to_next;
	return true;
}

/* What next_frame does with ordinary frame records, in a fraction of the time. */
static __always_inline void take_plain_records(struct walker *walker, u64 *raw)
{
	u64 steps = walker->steps, count = walker->frames_wanted - walker->frames;
	u8 *steps_to = &walker->steps_to[walker->frames % FRAME_SLOTS];
	struct step *step = &walker->step[steps % MAX_NOTED_STEPS];
	u64 sp = walker->frame.sp, bp = walker->frame.bp, i;

	if (steps > MAX_NOTED_STEPS - PLAIN_RECORDS_AT_ONCE)
		return;
#pragma unroll
	for (i = 0; i < PLAIN_RECORDS_AT_ONCE; i++) {
		const u64 *record;
		u64 next, ip;

		if (i == count || bp - sp > MAX_FRAME_BYTES - FRAME_RECORD_BYTES ||
		    is_last_record(sp, bp, walker->stack_top))
			break;
		record = two_words_at(bp);
		next = READ_ONCE(record[0]);
		ip = without_signature(READ_ONCE(record[1]));
		if (!next || is_return_trampoline(ip))
			break;
		raw[i] = ip;
		sp = bp + FRAME_RECORD_BYTES;
		bp = next;
		if (settings.remember) {
			step[i] = (struct step){.word = ip, .op = STEP_RECORD};
			steps_to[i] = steps + i;
		}
	}
	if (!i)
		return;
	walker->frames += i;
	walker->frame = (struct frame){raw[(i - 1) % PLAIN_RECORDS_AT_ONCE], sp, bp};
	walker->base = sp - FRAME_RECORD_BYTES;
	walker->exact = false;
	if (settings.remember)
		walker->steps += i;
}

/* `regs` is the address of the pt_regs that the frame is from, or 0. */
static __always_inline void place_walker(struct walker *walker, struct frame frame, u64 regs)
{
	walker->frame = frame;
	walker->bp_slot = 0;
	walker->regs = regs;
	walker->exact = !!regs;
	walker->base = frame.sp - CALL_BYTES;
	walker->stack_top = task_stack_top();
	walker->has_stopped = walker->has_ended = false;
	walker->frames = walker->steps = 0;
	walker->repeatable_steps = MAX_NOTED_STEPS;
	walker->returns.has_begun = false;
}
