// SPDX-License-Identifier: MIT OR Apache-2.0
/* What compilers make of functions: tail calls, parts, early calls and mangled names. */
#include <linux/delay.h>

#include "kflame_test.h"

static KFT_FRAME void kft_jump_target(void)
{
	msleep(1);
	kft_leaf();
	barrier();
}

static KFT_FRAME void kft_jumper(void)
{
	kft_jump_target();
}

static KFT_FRAME void kft_before_jump(void)
{
	kft_jumper();
	barrier();
}

KFT_FRAME int kft_run_jump(unsigned int round, unsigned int arg)
{
	kft_before_jump();
	return 0;
}

/* Named as GCC would, which splits a function only when it pleases. */
static void kft_split_part(void) asm("kft_split.part.0");

static KFT_FRAME void kft_split_part(void)
{
	kft_leaf();
	barrier();
}

enum kft_way {
	RETURN_EARLY,
	CALL_PART,
	JUMP_TO_PART
};

static KFT_FRAME void kft_split(enum kft_way way)
{
	if (way == CALL_PART) {
		kft_split_part();
		barrier();
	} else if (way == JUMP_TO_PART) {
		kft_split_part();
	}
}

KFT_FRAME int kft_run_split(unsigned int round, unsigned int arg)
{
	kft_split(RETURN_EARLY);
	/* As where the function's start is inlined */
	kft_split_part();
	kft_split(CALL_PART);
	kft_split(JUMP_TO_PART);
	return 0;
}

static KFT_FRAME int kft_called_early(void)
{
	kft_leaf();
	return 0;
}

static KFT_FRAME notrace void kft_early_caller(void)
{
	kft_called_early();
	barrier();
}

KFT_FRAME int kft_run_early(unsigned int round, unsigned int arg)
{
	kft_early_caller();
	return 0;
}

/* As rustc would name kflame_test::rust::caller */
static void kft_rust_caller(void) asm("_RNvNtCs1234_11kflame_test4rust6caller");

static KFT_FRAME void kft_rust_caller(void)
{
	kft_leaf();
	barrier();
}

KFT_FRAME int kft_run_rust(unsigned int round, unsigned int arg)
{
	kft_rust_caller();
	return 0;
}
