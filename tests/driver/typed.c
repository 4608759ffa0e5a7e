// SPDX-License-Identifier: MIT OR Apache-2.0
/* A structure of known values, handed to a function and to a tracepoint. */
#include <linux/bits.h>
#include <asm/byteorder.h>

#include "kflame_test.h"
#include "sample.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static const struct kft_sample second = {.s_32 = 77, .colour = KFT_BLUE, .name = "second"};

static const struct kft_sample first = {
	.u_8 = 200,
	.s_8 = -100,
	.u_16 = 60000,
	.s_16 = -30000,
	.u_32 = 4000000000,
	.s_32 = -2000000000,
	.u_64 = 0xfedcba9876543210,
	.s_64 = -5000000000,
	.u_3 = 5,
	.s_5 = -11,
	.u_17 = 100000,
	.u_40 = 0x8012345678,
	.yes = true,
	.colour = KFT_GREEN,
	.hidden = 4242,
	.bytes = {0x11, 0x22, 0x33, 0x84},
	.port = cpu_to_be16(8080),
	.row = {10, -20, 30},
	.grid = {{1, 2, 3}, {4, 5, 6}},
	.points = {{1, -2}, {3, -4}},
	.name = "first",
	.full = {'f', 'u', 'l', 'l'},
	.after_full = '!',
	.text = "a string of some length",
	.awkward = "q\"b\\n\n\033[2J",
	.next = &second,
};

static KFT_FRAME void kft_typed(const struct kft_sample *sample, unsigned int round)
{
	kft_leaf();
}

KFT_FRAME int kft_run_typed(unsigned int round, unsigned int arg)
{
	kft_typed(&first, round);
	return 0;
}

/* The five values at which an integer of this width changes its behaviour. */
static u64 kft_edge(unsigned int which, unsigned int bits)
{
	const u64 top = BIT_ULL(bits - 1);
	const u64 edges[] = {0, 1, top - 1, top, top | (top - 1)};

	return edges[which % 5];
}

KFT_FRAME int kft_run_edges(unsigned int round, unsigned int arg)
{
	const unsigned int step = round / 5;
	const struct kft_sample sample = {
		.u_8 = kft_edge(round, 8),
		.s_8 = kft_edge(round + step, 8),
		.u_16 = kft_edge(round + 2 * step, 16),
		.s_16 = kft_edge(round + 3 * step, 16),
		.u_32 = kft_edge(round + 4 * step, 32),
		.s_32 = kft_edge(round + 5 * step, 32),
		.u_64 = kft_edge(round + 6 * step, 64),
		.s_64 = kft_edge(round + 7 * step, 64),
		.u_3 = kft_edge(round + 8 * step, 3),
		.s_5 = kft_edge(round + 9 * step, 5),
		.u_17 = kft_edge(round + 10 * step, 17),
	};

	kft_typed(&sample, round);
	return 0;
}

KFT_FRAME int kft_run_message(unsigned int round, unsigned int arg)
{
	static const char *const words[] = {"even", "odd and longer"};

	trace_kft_message(&first, words[round % 2], round);
	kft_leaf();
	return 0;
}
