/* x86-64, where a call pushes its return address. */
#pragma once

#include "common/kernel.h"

#define HAS_LINK_REGISTER false
/* What a call puts on the stack, and its return takes off. */
#define CALL_BYTES sizeof(u64)
/* The hook is a function's first call: after it lies this offset at most. */
#define LAST_ENTRY_DIGIT '9'
#define MAX_ENTRY_BYTES 9
#define KNOWS_32_BIT_CALLS true

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	unsigned long ax, bx, cx, dx, si, di, bp, r8, r9, r10;
	unsigned long orig_ax;
	unsigned long ip;
	unsigned long flags;
	unsigned long sp;
};

struct thread_info {
	u32 status;
};

#pragma clang attribute pop

/* pt_regs in the stable user-space interface, and so the start of a sample's context */
struct saved_registers {
	u64 r15, r14, r13, r12;
	u64 bp;
	u64 others[11];
	u64 ip;
	u64 cs;
	u64 flags;
	u64 sp;
};

#define PRIVILEGE_LEVEL 3
#define ARGUMENTS(regs) (regs)->di, (regs)->si, (regs)->dx, (regs)->cx, (regs)->r8, (regs)->r9
#define INSTRUCTION_POINTER(regs) ((regs)->ip)
#define CONDITION_FLAGS(regs) ((regs)->flags)
#define RESULT(regs) ((regs)->ax)
#define FRAME_POINTER(regs) ((regs)->bp)
/* Negative if the task entered the kernel in another way */
#define SYSCALL_NUMBER(regs) ((long)(regs)->orig_ax)
#define PAGE_SHIFT 12
/* Other CPUs see it only after all earlier stores. */
#define STORE_LAST(x, value) WRITE_ONCE(x, value)
/* Set for the length of any call through the 32-bit table, whatever program makes it. */
#define TS_COMPAT 2
#define IN_32_BIT_CALL(task) ((task)->thread_info.status & TS_COMPAT)

#define is_in_veneer(address) false
/* Lies on the stack that a returning function was called on. */
#define STACK_AT_RETURN(regs) ((regs)->sp)

static __always_inline void read_more_arguments(struct pt_regs *regs, u64 *words, u32 count)
{
	bpf_probe_read_kernel(words, count * sizeof(u64), (void *)regs->sp + CALL_BYTES);
}

static __always_inline bool sampled_user_mode(struct saved_registers *regs)
{
	return regs->cs & PRIVILEGE_LEVEL;
}

/* An event such as a context switch makes up registers, with a frame record for a stack pointer. */
static __always_inline bool are_interrupted(struct saved_registers *regs)
{
	const u64 X86_EFLAGS_FIXED = 2;

	return regs->flags & X86_EFLAGS_FIXED;
}

/* Whether the user's instruction pointer is not just past a system call instruction. */
static __always_inline bool user_address_is_exact(struct pt_regs *regs)
{
	/* That instruction leaves its return address in cx. */
	return (long)BPF_CORE_READ(regs, orig_ax) < 0 ||
	       BPF_CORE_READ(regs, cx) != BPF_CORE_READ(regs, ip);
}

static __always_inline void read_syscall_arguments(struct pt_regs *regs, bool compat, u64 *args)
{
	if (compat) {
		args[0] = (u32)READ_ONCE(regs->bx);
		args[1] = (u32)READ_ONCE(regs->cx);
		args[2] = (u32)READ_ONCE(regs->dx);
		args[3] = (u32)READ_ONCE(regs->si);
		args[4] = (u32)READ_ONCE(regs->di);
		args[5] = (u32)READ_ONCE(regs->bp);
	} else {
		args[0] = READ_ONCE(regs->di);
		args[1] = READ_ONCE(regs->si);
		args[2] = READ_ONCE(regs->dx);
		args[3] = READ_ONCE(regs->r10);
		args[4] = READ_ONCE(regs->r8);
		args[5] = READ_ONCE(regs->r9);
	}
}
