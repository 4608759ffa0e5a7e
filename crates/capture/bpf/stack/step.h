/* One read on the way from a hook to the end of its stack, as the table of known stacks has it. */
#pragma once

#include "common/kernel.h"

enum step_op {
	STEP_GIVE_UP,
	/* The stack is the one whose counter is `word`. */
	STEP_COUNT,
	/* These three compare `word`: with the first frame's address, */
	STEP_FIRST,
	/* with the word at `offset`, */
	STEP_CHECK,
	/* and with the address in the frame pointer's record, which becomes the base. */
	STEP_RECORD,
	/* The frame pointer gives the new base, perhaps once it is loaded; or else a link does. */
	STEP_MOVE = 8,
	MOVE_LOADS_BP = 1,
	MOVE_BY_LINK = 2,
};

#define BP_IN_WINDOW 1

/* Offsets from the base */
struct move {
	u16 bp_slot;
	s16 link;
	u32 sp;
};

struct step {
	union {
		u64 word;
		struct move move;
	};
	/* From the base, and 0 in all but a STEP_CHECK */
	u16 offset;
	/*
	 * Where each read is a helper call, which costs as much as copying ten words, one step
	 * fetches a window from its own word on. The next steps find theirs in it, and have no
	 * bytes. So may a move find its frame pointer, and is then marked BP_IN_WINDOW.
	 */
	u8 offset_in_window;
	u8 window_bytes;
	u16 op;
	/* Its own, in the table */
	u16 index;
};
