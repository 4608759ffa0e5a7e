/* A frame-pointer unwinder misses the caller of a function that has not yet pushed its frame. */
#pragma once

#include "arch.h"
#include "state.h"

static __always_inline bool is_return_trampoline(u64 address)
{
	return address == control.return_trampolines[0] || address == control.return_trampolines[1];
}

#if HAS_LINK_REGISTER

/* Return probes on one call, and on those that jumped to it */
#define MAX_NESTED_RETURNS 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct llist_node {
	struct llist_node *next;
};

struct llist_head {
	struct llist_node *first;
};

struct task_struct___returns {
	struct llist_head kretprobe_instances;
};

struct kretprobe_instance {
	struct llist_node llist;
	void *ret_addr;
	void *fp;
};

#pragma clang attribute pop

/*
 * Return probes overwrite the link register. Those of this call hold its caller's frame pointer,
 * and the oldest of them has the true address.
 */
__noinline u64 kflame_true_return(u64 link, u64 frame_pointer)
{
	struct task_struct___returns *task = (void *)bpf_get_current_task();
	struct kretprobe_instance *probe = NULL;
	struct llist_node *node;

	if (!bpf_core_field_exists(probe->ret_addr))
		return link;
	node = BPF_CORE_READ(task, kretprobe_instances.first);
	for (int i = 0; node && i < MAX_NESTED_RETURNS; i++) {
		probe = (void *)node - bpf_core_field_offset(probe->llist);
		if ((u64)BPF_CORE_READ(probe, fp) != frame_pointer)
			break;
		link = (u64)BPF_CORE_READ(probe, ret_addr);
		node = BPF_CORE_READ(node, next);
	}
	return link;
}

/* The hooked address is not wanted, so the caller takes its place. */
static __always_inline void restore_caller(struct pt_regs *regs, u64 *raw)
{
	raw[0] = kflame_true_return(LINK_REGISTER(regs), FRAME_POINTER(regs));
}

#else

/* The hooked address is dropped anyway, so the caller can take its place. */
static __always_inline void restore_caller(struct pt_regs *regs, u64 *raw)
{
	u64 caller;

	if (bpf_probe_read_kernel(&caller, sizeof(caller), (void *)regs->sp))
		return;
	if (raw[0] == regs->ip && raw[1] != caller && !is_return_trampoline(caller))
		raw[0] = caller;
}

#endif
