/* arm64, where a call leaves its return address in the link register. arch_x86.h explains names. */
#pragma once

#include "common/kernel.h"

#define HAS_LINK_REGISTER true
#define CALL_BYTES 0
/* A landing pad, a copy of the link register, and the call */
#define LAST_ENTRY_DIGIT 'c'
#define MAX_ENTRY_BYTES 12
#define KNOWS_32_BIT_CALLS false

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	u64 regs[31];
	u64 sp;
	u64 pc;
	u64 orig_x0;
	s32 syscallno;
};

struct thread_info {
	unsigned long flags;
};

#pragma clang attribute pop

struct saved_registers {
	u64 others[29];
	u64 bp;
	u64 link;
	u64 sp;
	u64 ip;
	u64 pstate;
};

#define ARGUMENTS(r)                                                                               \
	(r)->regs[0], (r)->regs[1], (r)->regs[2], (r)->regs[3], (r)->regs[4], (r)->regs[5]
#define INSTRUCTION_POINTER(r) ((r)->pc)
/* Nothing reads them yet. */
#define CONDITION_FLAGS(regs) 0
#define RESULT(r) ((r)->regs[0])
#define FRAME_POINTER(r) ((r)->regs[29])
#define LINK_REGISTER(r) ((r)->regs[30])
#define SYSCALL_NUMBER(r) ((r)->syscallno)
/* Pages of 4, 16 and 64 KiB are all in use. */
#define PAGE_SHIFT settings.page_shift
#define STORE_LAST(x, value) ((void)__sync_lock_test_and_set(&(x), value))
#define TIF_32BIT 22
#define IN_32_BIT_CALL(task) ((task)->thread_info.flags >> TIF_32BIT & 1)

/* function_graph, which runs kprobe-multi's returns from 6.14 on, saves no stack pointer. */
#define STACK_AT_RETURN(r) FRAME_POINTER(r)
#define are_interrupted(regs) true

/* A module's far calls go by `adrp x16; add x16, x16; br x16`, which has no symbol of its own. */
static __always_inline bool is_in_veneer(u64 address)
{
	const u32 ADD_X16 = 0x91000210, ADD_MASK = 0xffc003ff, BR_X16 = 0xd61f0200;
	u32 code[4];

	bpf_probe_read_kernel(code, sizeof(code), (void *)address - sizeof(*code));
	for (int i = 0; i < 3; i++)
		if ((code[i] & ADD_MASK) == ADD_X16 && code[i + 1] == BR_X16)
			return true;
	return false;
}

static __always_inline void read_more_arguments(struct pt_regs *regs, u64 *words, u32 count)
{
	words[0] = regs->regs[6];
	words[1] = regs->regs[7];
	bpf_probe_read_kernel(words + 2, (count - 2) * sizeof(u64), (void *)regs->sp);
}

static __always_inline bool sampled_user_mode(struct saved_registers *regs)
{
	const u64 PSR_MODE_MASK = 0xf;

	return !(regs->pstate & PSR_MODE_MASK);
}

static __always_inline bool user_address_is_exact(struct pt_regs *regs)
{
	/* An exec keeps the call's number, and clears the other registers. */
	return BPF_CORE_READ(regs, syscallno) < 0 || !BPF_CORE_READ(regs, regs[30]);
}

static __always_inline void read_syscall_arguments(struct pt_regs *regs, bool compat, u64 *args)
{
	args[0] = READ_ONCE(regs->orig_x0);
	args[1] = READ_ONCE(regs->regs[1]);
	args[2] = READ_ONCE(regs->regs[2]);
	args[3] = READ_ONCE(regs->regs[3]);
	args[4] = READ_ONCE(regs->regs[4]);
	args[5] = READ_ONCE(regs->regs[5]);
}
