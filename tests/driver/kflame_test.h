// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef KFLAME_TEST_H
#define KFLAME_TEST_H

#include <linux/compiler.h>
#include <linux/types.h>

/* A function that keeps its name and its frame: never inlined, cloned or merged with a twin. */
#if __has_attribute(__noipa__)
#define KFT_FRAME __attribute__((__noipa__))
#else
#define KFT_FRAME noinline __used
#endif

void kft_leaf(void);
u64 kft_leaf_calls(void);

int kft_control_register(void);
void kft_control_unregister(void);
int kft_memory_init(void);
void kft_memory_exit(void);

/* One round of a command, given its number and the command's argument. Returns 0 or -errno. */
typedef int kft_command_fn(unsigned int round, unsigned int arg);

kft_command_fn kft_run_chain, kft_run_recurse, kft_run_sleep;
kft_command_fn kft_run_timer, kft_run_irq, kft_run_work, kft_run_collide;
kft_command_fn kft_run_frames, kft_run_spread, kft_run_respread;
kft_command_fn kft_run_first, kft_run_second;
kft_command_fn kft_run_typed, kft_run_edges, kft_run_message;
kft_command_fn kft_run_narrow, kft_run_many, kft_run_pair, kft_run_clone;
kft_command_fn kft_run_fail, kft_run_succeed, kft_run_lookalike;
kft_command_fn kft_run_toll, kft_run_wait, kft_run_release, kft_run_rare, kft_run_culprit;
kft_command_fn kft_run_beat, kft_run_inlined;
kft_command_fn kft_run_jump, kft_run_split, kft_run_early, kft_run_rust, kft_run_strings;
kft_command_fn kft_run_refuse, kft_run_submit, kft_run_finish, kft_run_request;
kft_command_fn kft_run_delayed, kft_run_tasklet, kft_run_periodic, kft_run_relay;
kft_command_fn kft_run_leak, kft_run_unleak, kft_run_churn, kft_run_allocate;
kft_command_fn kft_run_hog, kft_run_busyhog, kft_run_writehog, kft_run_spinhog, kft_run_contend;

#endif
