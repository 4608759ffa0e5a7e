// SPDX-License-Identifier: MIT OR Apache-2.0
/* Types that only this module's BTF describes. */
#ifndef KFT_SAMPLE_H
#define KFT_SAMPLE_H

#include <linux/types.h>

enum kft_colour {
	KFT_RED,
	KFT_GREEN = 5,
	KFT_BLUE = 300,
};

struct kft_point {
	s32 x;
	s32 y;
};

struct kft_sample {
	u8 u_8;
	s8 s_8;
	u16 u_16;
	s16 s_16;
	u32 u_32;
	s32 s_32;
	u64 u_64;
	s64 s_64;
	u32 u_3 : 3;
	s32 s_5 : 5;
	u32 u_17 : 17;
	u64 u_40 : 40;
	bool yes;
	enum kft_colour colour;
	struct {
		u16 hidden;
		union {
			u32 word;
			u8 bytes[4];
		};
	};
	__be16 port;
	s16 row[3];
	u8 grid[2][3];
	struct kft_point points[2];
	char name[8];
	/* Has no terminator, and what follows is not zero. */
	char full[4];
	u8 after_full;
	const char *text;
	const char *awkward;
	const struct kft_sample *next;
	const struct kft_sample *nothing;
};

#endif
