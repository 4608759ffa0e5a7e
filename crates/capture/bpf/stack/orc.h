/* x86's ORC tables, which say for each instruction how to find the next frame. */
#pragma once

#include "stack/names.h"

#define ORC_ENTRY_BYTES 6
#define RULE_CACHE_BITS 14
/* All of the kernel's code, with modules and BPF programs, lies above this. */
#define LOWEST_CODE 0xffffffff80000000
#define MAX_MODULES 4096

/* As 7.3 numbers them */
enum orc_register {
	ORC_UNDEFINED,
	ORC_AX,
	ORC_DX,
	ORC_SP,
	ORC_BP,
	ORC_DI,
	ORC_R10,
	ORC_R13,
	ORC_PREV_SP,
	ORC_SP_INDIRECT,
	ORC_BP_INDIRECT,
};

/* A digit for each of the older numbers, from the right */
#define NEW_ORC_REGISTERS 0x9a76345280

/* As 6.4 numbers them */
enum orc_type {
	ORC_UNKNOWN,
	ORC_END_OF_STACK,
	ORC_CALL,
	ORC_REGS,
	ORC_REGS_PARTIAL,
};

/* struct orc_entry as 7.3 has it. In the cache, the top bits say which address it is for. */
union rule {
	u64 word;
	struct {
		s16 sp_offset;
		s16 bp_offset;
		u8 sp_reg : 4;
		u8 bp_reg : 4;
		u8 type : 3;
		u8 signal : 1;
	};
};

#define RULE_TAG_SHIFT 44

/* By the low bits of the address */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << RULE_CACHE_BITS);
	__type(key, u32);
	__type(value, u64);
} rules SEC(".maps");

struct orc_search {
	u64 address;
	/* The list_head of the module to try next, and of the one that was found last */
	u64 module;
	u64 last_module;
	/* In which that one was there */
	u64 generation;
	u64 ips;
	u64 entries;
	/* The code can be freed with no tracepoint to say so: it is generated, or a module's init.
	 */
	u64 is_transient;
	/* The entries that are still in question */
	u64 first;
	u64 count;
};

static __always_inline u64 orc_address(u64 ips, u64 index)
{
	u64 place = ips + index * sizeof(s32);
	s32 offset;

	bpf_probe_read_kernel(&offset, sizeof(offset), (void *)place);
	return place + offset;
}

/* Of equal addresses the last counts, since the one that ends a section comes first. */
static long kflame_halve_entries(u32 step, struct orc_search **context)
{
	struct orc_search *search = *context;
	u64 half = search->count / 2;

	if (orc_address(search->ips, search->first + half) <= search->address)
		search->first += half;
	search->count -= half;
	return search->count <= 1;
}

/* `text` is where a module has the start of some code. */
static __always_inline bool holds(u64 text, u64 address)
{
	return address - word_at(text) < (u32)word_at(text + settings.layout.text_size);
}

static long kflame_try_module(u32 step, struct orc_search **context)
{
	struct orc_search *search = *context;
	u64 module = search->module;

	if (module == settings.modules ||
	    (!holds(module + settings.layout.module_text, search->address) &&
	     !holds(module + settings.layout.module_init_text, search->address))) {
		/* The list is followed from its head, not from the module that was found last. */
		search->module = word_at(step ? module : settings.modules);
		return search->module == settings.modules;
	}
	search->last_module = module;
	search->is_transient = !holds(module + settings.layout.module_text, search->address);
	search->ips = word_at(module + settings.layout.module_orc_ips);
	search->entries = word_at(module + settings.layout.module_orc_entries);
	search->count = (u32)word_at(module + settings.layout.module_orc_count);
	return 1;
}

/* Leaves no entries in question if no table has the address. */
static __always_inline void choose_table(struct orc_search *search)
{
	u64 lowest = orc_address(settings.orc_ips, 0);
	u64 highest = orc_address(settings.orc_ips, settings.orc_entry_count - 1);

	search->first = search->count = 0;
	search->is_transient = true;
	if (search->address - lowest <= highest - lowest) {
		search->ips = settings.orc_ips;
		search->entries = settings.orc_entries;
		search->count = settings.orc_entry_count;
		search->is_transient = false;
	} else if (settings.modules) {
		if (search->generation != READ_ONCE(control.generation))
			search->last_module = settings.modules;
		search->generation = READ_ONCE(control.generation);
		search->module = search->last_module;
		bpf_loop(MAX_MODULES, kflame_try_module, &search, 0);
	}
}

static __always_inline union rule in_newest_format(union rule rule)
{
	const u8 END = 4;

	if (settings.orc_format == ORC_FORMAT_RENUMBERED)
		return rule;
	rule.sp_reg = NEW_ORC_REGISTERS >> 4 * rule.sp_reg;
	rule.bp_reg = NEW_ORC_REGISTERS >> 4 * rule.bp_reg;
	if (settings.orc_format == ORC_FORMAT_WITH_SIGNAL)
		return rule;
	if (rule.sp_reg == ORC_UNDEFINED)
		rule.type = rule.type & END ? ORC_END_OF_STACK : ORC_UNKNOWN;
	else
		rule.type = ORC_CALL + rule.type % END;
	rule.signal = rule.type != ORC_CALL;
	return rule;
}

static __always_inline u64 rule_of_code_without_table(struct row *row, u64 address)
{
	const union rule FRAME_POINTER_RULE = {.sp_offset = FRAME_RECORD_BYTES,
					       .bp_offset = -FRAME_RECORD_BYTES,
					       .sp_reg = ORC_BP,
					       .bp_reg = ORC_PREV_SP,
					       .type = ORC_CALL};
	int class = kflame_name(row, address, true);

	/* BPF's programs and trampolines have frame pointers. ftrace's trampolines do not. */
	return class >= FRAME_PROGRAM && class <= FRAME_TRAMPOLINE ? FRAME_POINTER_RULE.word : 0;
}

/* Apart, so that its locals do not lie beneath the naming of a frame: 6.1 has no stack to spare. */
__noinline u64 kflame_search_tables(struct orc_search *search)
{
	union rule rule = {};

	if (!search)
		return 0;
	choose_table(search);
	if (!search->count)
		return 0;
	bpf_loop(32, kflame_halve_entries, &search, 0);
	bpf_probe_read_kernel(&rule, ORC_ENTRY_BYTES,
			      (void *)search->entries + search->first * ORC_ENTRY_BYTES);
	return in_newest_format(rule).word;
}

/* The row is scratch space. */
__noinline u64 kflame_find_rule(struct orc_search *search, struct row *row, u64 address)
{
	union rule rule;

	if (!search || !row)
		return 0;
	search->address = address;
	rule.word = kflame_search_tables(search);
	if (!search->count)
		return rule_of_code_without_table(row, address);
	/* Only user mode makes system calls, so the check of a known stack need not ask. */
	if (rule.type == ORC_REGS && kflame_name(row, address, true) >= 0 &&
	    STARTS_WITH(row->text, "entry_SYSCALL_64"))
		rule.type = ORC_END_OF_STACK;
	return rule.word % (1ULL << RULE_TAG_SHIFT);
}

static __always_inline union rule rule_for(struct orc_search *search, struct row *row, u64 address)
{
	u64 tag = (u32)address >> RULE_CACHE_BITS;
	u32 index = address % (1 << RULE_CACHE_BITS);
	u64 *cached = bpf_map_lookup_elem(&rules, &index);
	union rule rule = {};

	if (!cached || address < LOWEST_CODE)
		return rule;
	rule.word = READ_ONCE(*cached);
	if (unlikely(rule.word >> RULE_TAG_SHIFT != tag)) {
		rule.word = kflame_find_rule(search, row, address) | tag << RULE_TAG_SHIFT;
		if (!search->is_transient)
			WRITE_ONCE(*cached, rule.word);
	}
	return rule;
}

static long kflame_forget_rule(u32 index, void *context)
{
	u64 *cached = bpf_map_lookup_elem(&rules, &index);

	if (cached)
		WRITE_ONCE(*cached, 0);
	return 0;
}

/* A rule that is being stored meanwhile is for code on a stack, which is still loaded. */
static __always_inline void forget_rules(void)
{
	if (settings.orc_format)
		bpf_loop(1 << RULE_CACHE_BITS, kflame_forget_rule, NULL, 0);
}
