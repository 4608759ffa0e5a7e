/*
 * Finds the mapping that holds a user address. bpf_find_vma would fail whenever the map's lock is
 * taken, and serves only one address in an interrupt, so this walks the kernel's tree itself.
 */
#pragma once

#include "user/types.h"

#define MAX_TREE_LEVELS 12
#define MAX_PIVOTS 15
/* A node is aligned to its size, and the low bits of a pointer to it hold its type. */
#define NODE_BYTES 256
#define NODE_TYPE(entry) ((entry) >> 3 & 15)

struct tree_search {
	u64 address;
	u64 entry;
	u64 pivots[MAX_PIVOTS];
};

/* Slot N ends at pivot N. The last slot in use may have no pivot, or a zero. */
static long kflame_descend(u32 level, struct tree_search **context)
{
	struct tree_search *search = *context;
	void *node = (void *)(search->entry & ~(NODE_BYTES - 1ULL));
	u64 type = NODE_TYPE(search->entry);
	u64 pivots, slots, count, slot = 0;

	if (type == bpf_core_enum_value(enum maple_type, maple_arange_64)) {
		pivots = bpf_core_field_offset(struct maple_arange_64, pivot);
		slots = bpf_core_field_offset(struct maple_arange_64, slot);
	} else {
		pivots = bpf_core_field_offset(struct maple_range_64, pivot);
		slots = bpf_core_field_offset(struct maple_range_64, slot);
	}
	count = (slots - pivots) / sizeof(u64);
	if (bpf_probe_read_kernel(search->pivots, sizeof(search->pivots), node + pivots))
		return 1;
#pragma unroll
	for (int i = 0; i < MAX_PIVOTS; i++) {
		if (i == count || search->pivots[i] - 1 >= search->address - 1)
			break;
		slot++;
	}
	bpf_probe_read_kernel(&search->entry, sizeof(u64), node + slots + slot * sizeof(u64));
	return !search->entry || type == bpf_core_enum_value(enum maple_type, maple_leaf_64);
}

/* No lock is held, so what the walk finds counts only if it says itself that it is the one. */
static __always_inline struct vm_area_struct *find_code(struct mm_struct *mm, u64 address,
							struct tree_search *search)
{
	struct vm_area_struct *vma;

	search->address = address;
	search->entry = (u64)BPF_CORE_READ(mm, mm_mt.ma_root);
	bpf_loop(MAX_TREE_LEVELS, kflame_descend, &search, 0);
	vma = (void *)search->entry;
	if (!vma || BPF_CORE_READ(vma, vm_mm) != mm || address < BPF_CORE_READ(vma, vm_start) ||
	    address >= BPF_CORE_READ(vma, vm_end) || !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC))
		return NULL;
	return vma;
}
