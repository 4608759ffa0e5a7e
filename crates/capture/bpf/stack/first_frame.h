/* Where a hit's stack begins. */
#pragma once

#include "stack/return_probes.h"

/* An address in a function, and the registers that the function has there. */
struct frame {
	u64 ip;
	u64 sp;
	u64 bp;
};

/* What return kprobes give to generated code. */
struct saved_call {
	u64 args[6];
	u64 retval;
	u64 more_args[SAVED_ARGUMENTS - 6];
	/* From 6.14 on, the registers at a return may lack the stack pointer. */
	u64 return_slot;
};

/* At a function's first instruction. It is not signed yet: that is the function's own work. */
static __always_inline u64 return_address(struct pt_regs *regs, u64 sp)
{
#if HAS_LINK_REGISTER
	return LINK_REGISTER(regs);
#else
	return word_at(sp);
#endif
}

/* At a function's first instruction: the frame of its caller, but for the address. */
static __always_inline struct frame unread_caller(struct pt_regs *regs)
{
	return (struct frame){0, regs->sp + CALL_BYTES, FRAME_POINTER(regs)};
}

#if HAS_LINK_REGISTER

/* Its own frame record lies right below its caller's BPF frame pointer. */
static __noinline u64 kflame_record_above(u64 callers_frame)
{
	return word_at(word_at(callers_frame - FRAME_RECORD_BYTES));
}

#else
#define kflame_record_above word_at
#endif

/*
 * The frame record that the JIT has pushed for the function that calls this. Only a small frame is
 * sure to be on the real stack, since from 6.13 on larger ones may get a private one.
 */
static __noinline u64 kflame_own_record(void)
{
	u64 frame;

	asm volatile("%0 = r10" : "=r"(frame));
	return kflame_record_above(address_of((void *)frame));
}

static __always_inline u64 without_signature(u64 address)
{
	return HAS_LINK_REGISTER ? address | settings.signature_bits : address;
}

static __always_inline struct frame frame_after(u64 record)
{
	return (struct frame){without_signature(word_at(record + sizeof(u64))),
			      record + FRAME_RECORD_BYTES, word_at(record)};
}

/* x86's trampoline has the hooked address for a return address, unless the function jumped to it.
 */
static __always_inline struct frame caller_of_trampoline(void *ctx, u64 record)
{
	struct frame frame = frame_after(word_at(record));

	if (frame.ip - bpf_get_func_ip(ctx) <= MAX_ENTRY_BYTES) {
		frame.ip = word_at(frame.sp);
		frame.sp += CALL_BYTES;
	}
	return frame;
}

/* Whether the first frame is the hooked function's caller, or else a frame of the probe. */
static __always_inline bool starts_at_caller(enum hook_kind kind)
{
	/* arm64 hooks a stub, which the tracepoint's iterator has called unless it was inlined. */
	if (kind == HOOK_FENTRY || kind == HOOK_ITERATOR)
		return !HAS_LINK_REGISTER;
	return kind <= HOOK_RETURN_KPROBE;
}

/*
 * What the context does not say of where the stack starts: a return slot, or the program's frame
 * record. Only a program's main function may ask. `arguments` is as generated code takes it.
 */
static __always_inline u64 start_of(enum hook_kind kind, void *arguments)
{
	if (kind == HOOK_RETURN_KPROBE)
		return ((struct saved_call *)arguments)->return_slot;
	return is_kprobe_entry(kind) ? 0 : kflame_own_record();
}

/* Its address may be a return trampoline. */
static __always_inline struct frame first_frame(void *ctx, enum hook_kind kind, u64 start)
{
	struct pt_regs *regs = ctx;

	if (is_kprobe_entry(kind)) {
		struct frame frame = unread_caller(regs);

		frame.ip = return_address(regs, frame.sp - CALL_BYTES);
		return frame;
	}
	if (kind == HOOK_RETURN_KPROBE)
		return (struct frame){without_signature(INSTRUCTION_POINTER(regs)),
				      start + CALL_BYTES, FRAME_POINTER(regs)};
	return starts_at_caller(kind) ? caller_of_trampoline(ctx, start) : frame_after(start);
}

/* By which return probes know the call that will return to the frame. */
static __always_inline u64 call_key(const struct frame *frame)
{
	return HAS_LINK_REGISTER ? frame->bp : frame->sp - CALL_BYTES;
}

__noinline u64 kflame_true_address(u64 address, u64 key)
{
	struct return_search search = {};

	return without_signature(kflame_true_return(&search, address, key));
}

static __always_inline u64 true_address(const struct frame *frame)
{
	return kflame_true_address(frame->ip, call_key(frame));
}

/* At a function's entry, the address that it will return to. 0 if that is unknown. */
static __always_inline u64 caller_of(void *ctx, enum hook_kind kind, u64 start)
{
	struct frame frame;

	if (!is_kprobe_entry(kind) && (kind != HOOK_FENTRY || HAS_LINK_REGISTER))
		return 0;
	frame = first_frame(ctx, kind, start);
	return is_return_trampoline(frame.ip) || !knows_trampolines() ? true_address(&frame)
								      : frame.ip;
}
