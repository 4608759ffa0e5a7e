/* The few kernel types that the programs use. CO-RE finds their real layouts at load time. */
#pragma once

#include "common/integers.h"

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

/* From the stable user-space interface, linux/bpf.h. */
#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERF_EVENT_ARRAY 4
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_CGROUP_ARRAY 8
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_F_NO_PREALLOC 1
#define BPF_F_MMAPABLE 1024
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0
#define BPF_RB_RING_SIZE 1

#define READ_ONCE(x) (*(volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))

/* Even a per-CPU counter needs this: programs interrupt and preempt one another. */
#define bump(counter) ((void)__sync_fetch_and_add(&(counter), 1))

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct task_struct {
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	u64 self_exec_id;
	/* Only with PREEMPT_RT */
	int softirq_disable_cnt;
};

#pragma clang attribute pop

extern void *bpf_rdonly_cast(const void *object, u32 type) __ksym __weak;
extern void bpf_preempt_disable(void) __ksym __weak;
extern void bpf_preempt_enable(void) __ksym __weak;

/* A pointer as a plain number. The conversion emits no machine code on a little-endian CPU. */
static __always_inline u64 address_of(const void *pointer)
{
	u64 address = (u64)pointer;

	asm volatile("%0 = le64 %0" : "+r"(address));
	return address;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
