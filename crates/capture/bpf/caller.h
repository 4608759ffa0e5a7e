/* The address that a hooked function will return to, even if a return probe has replaced it. */
#pragma once

#include "anchor.h"
#include "state.h"

/* Return probes on one call, and on those that jumped to it */
#define MAX_NESTED_RETURNS 16
/* What so many take of function_graph's shadow stack */
#define MAX_SHADOW_WORDS 128

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct llist_node {
	struct llist_node *next;
};

struct llist_head {
	struct llist_node *first;
};

struct rethook_node {
	struct llist_node llist;
	unsigned long ret_addr;
	unsigned long frame;
};

/* Where there are no rethooks */
struct kretprobe_instance {
	struct llist_node llist;
	void *ret_addr;
	void *fp;
};

struct ftrace_ret_stack {
	unsigned long ret;
	unsigned long *retp;
};

struct fgraph_ops {
	int idx;
};

struct task_struct___returns {
	struct llist_head rethooks;
	struct llist_head kretprobe_instances;
	int curr_ret_stack;
	unsigned long *ret_stack;
};

#pragma clang attribute pop

static __always_inline bool is_return_trampoline(u64 address)
{
	return address == control.return_trampolines[0] || address == control.return_trampolines[1];
}

/* The newest probes come first. Of those on this call, the oldest has the true address. */
#define UNDO_RETURN_PROBES(type, list, key_member)                                                 \
	({                                                                                         \
		struct llist_node *node = BPF_CORE_READ(task, list.first);                         \
                                                                                                   \
		for (int i = 0; node && i < MAX_NESTED_RETURNS; i++) {                             \
			type *probe = (void *)node - bpf_core_field_offset(type, llist);           \
                                                                                                   \
			if ((u64)BPF_CORE_READ(probe, key_member) != key)                          \
				break;                                                             \
			address = (u64)BPF_CORE_READ(probe, ret_addr);                             \
			node = BPF_CORE_READ(node, next);                                          \
		}                                                                                  \
	})

struct shadow_search {
	u64 *word;
	u64 *bottom;
	u64 key;
	u64 address;
};

static long kflame_search_shadow_stack(u32 round, struct shadow_search *search)
{
	u64 *word = --search->word, value, address;
	struct ftrace_ret_stack *frame;

	if (word < search->bottom || bpf_probe_read_kernel(&value, sizeof(value), word))
		return 1;
	if (value != search->key)
		return 0;
	frame = (void *)word - bpf_core_field_offset(struct ftrace_ret_stack, retp);
	address = BPF_CORE_READ(frame, ret);
	if (address == control.return_trampolines[0])
		return 0;
	search->address = address;
	return 1;
}

/* `key` is as CALL_KEY gives it. */
__noinline u64 kflame_true_return(u64 address, u64 key)
{
	struct task_struct___returns *task = (void *)bpf_get_current_task();
	struct shadow_search search = {.key = key};
	u64 words;

	if (bpf_core_field_exists(struct kretprobe_instance, ret_addr))
		UNDO_RETURN_PROBES(struct kretprobe_instance, kretprobe_instances, fp);
	else if (bpf_core_field_exists(task->rethooks))
		UNDO_RETURN_PROBES(struct rethook_node, rethooks, frame);
	if (!bpf_core_field_exists(struct ftrace_ret_stack, retp) ||
	    address != control.return_trampolines[0])
		return address;
	words = BPF_CORE_READ(task, curr_ret_stack);
	/* Before 6.11 it is an array of frames, and the task has the index of the last. */
	if (!bpf_core_field_exists(struct fgraph_ops, idx))
		words = (words + 1) * bpf_core_type_size(struct ftrace_ret_stack) / sizeof(u64);
	bpf_core_read(&search.bottom, sizeof(search.bottom), &task->ret_stack);
	search.word = search.bottom + words;
	search.address = address;
	bpf_loop(MAX_SHADOW_WORDS, kflame_search_shadow_stack, &search, 0);
	return search.address;
}

/*
 * Above x86's arguments lie the result if there is an fexit program, the saved frame pointer, and
 * the hooked address unless the function jumped to the trampoline.
 */
static __always_inline u64 return_slot_of_fentry(void *ctx)
{
	u64 above = address_of(ctx) + bpf_get_func_arg_cnt(ctx) * sizeof(u64);
	u64 function = bpf_get_func_ip(ctx), words[3];

	bpf_probe_read_kernel(words, sizeof(words), (void *)above);
	if (words[1] - function > MAX_ENTRY_BYTES && words[2] - function <= MAX_ENTRY_BYTES)
		return above + 3 * sizeof(u64);
	return above + 2 * sizeof(u64);
}

/* At a function's entry. 0 if it is unknown. */
static __always_inline u64 caller_of(void *ctx, enum hook_kind kind)
{
	u64 address, key;

	if (is_kprobe_entry(kind)) {
		key = CALL_KEY((struct pt_regs *)ctx);
		address = return_address(ctx);
	} else if (kind == HOOK_FENTRY && !HAS_LINK_REGISTER) {
		key = return_slot_of_fentry(ctx);
		bpf_probe_read_kernel(&address, sizeof(address), (void *)key);
	} else {
		return 0;
	}
	/* Where the kernel hides addresses, the trampolines are unknown. */
	if (is_return_trampoline(address) || !control.return_trampolines[1])
		return kflame_true_return(address, key);
	return address;
}
