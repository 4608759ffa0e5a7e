/* Mends the top of a sampled stack, which may repeat a frame, or lack the link register's. */
#pragma once

#include "stack/unwind.h"

/*
 * An event such as a context switch has made-up registers, which repeat the first frame: on arm64,
 * and on x86 from 5.2 until a revert that 6.18 has.
 */
static __always_inline long drop_repeated_frame(u64 *raw, long frames)
{
	if (frames < 2 || raw[0] != raw[1])
		return frames;
#pragma nounroll
	for (int i = 1; i < MAX_FRAMES; i++)
		WRITE_ONCE(raw[i], raw[i + 1]);
	return frames - 1;
}

#if HAS_LINK_REGISTER

/* x30 can also hold data. */
static __always_inline bool follows_call(u64 address)
{
	const u32 BL = 0x94000000, BLR = 0xd63f0000;
	u32 instruction;

	bpf_probe_read_kernel(&instruction, sizeof(instruction), (void *)address - 4);
	return (instruction & 0xfc000000) == BL || (instruction & 0xfffffc1f) == BLR;
}

/* 0 if the address has no name. Global, so it is verified once. */
__noinline u64 kflame_function_start(struct row *row, u64 address, u32 exact)
{
	u64 plus, offset = 0;
	struct row *named = row;

	if (!row || kflame_name(row, address, exact) < 0)
		return 0;
	plus = bpf_loop(ROW_TEXT_BYTES, kflame_find_offset, &named, 0) - 1;
	barrier_var(plus);
	if (plus > ROW_TEXT_BYTES - 12 || row->text[plus] != '+')
		return 0;
	for (int i = 3; i < 11 && row->text[plus + i] != '/'; i++) {
		u8 digit = row->text[plus + i];

		offset = offset * 16 + digit % 16 + digit / 64 * 9;
	}
	return address - offset;
}

/*
 * Once a function has pushed its frame, the link register repeats the second frame, or points
 * into the function itself. Anything else is a caller that the frames lack.
 */
static __always_inline long mend_sample(u64 link, struct walk *walk, long frames)
{
	u64 caller = without_signature(link), *raw = walk->raw, start;

	if (frames < 1)
		return frames;
	if (caller == raw[1] || is_return_trampoline(caller) || !follows_call(caller))
		return frames;
	start = kflame_function_start(&walk->row, caller, false);
	if (!start || start == kflame_function_start(&walk->row, raw[0], true))
		return frames;
#pragma nounroll
	for (int i = MAX_FRAMES; i > 1; i--)
		WRITE_ONCE(raw[i], raw[i - 1]);
	raw[1] = caller;
	return frames + 1;
}

#define link_register_of(regs) ((regs)->link)
#define are_made_up(regs) (!(regs)->link)

#else
#define mend_sample(link, walk, frames) (frames)
#define link_register_of(regs) 0
#define are_made_up(regs) (!are_interrupted(regs))
#endif
