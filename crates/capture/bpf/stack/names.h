/* Names frames in the kernel, while their code is certain to be loaded. */
#pragma once

#include "common/arch.h"
#include "common/state.h"

#define VENEER "module_plt+0x0/0xc"

const volatile struct name_rules machinery SEC(".rodata.machinery");

struct frame_key {
	u64 address;
	/* The address is an interrupted instruction, not a return address. */
	u32 exact;
	/* Only machinery can lie here, and which does not matter. */
	u32 in_probe;
};

struct frame_info {
	u32 name;
	u32 class;
	u32 generation;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct frame_key);
	__type(value, struct frame_info);
} known_frames SEC(".maps");

/* Keyed by the text, so an id outlives generations and never stands for two names. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct row);
	__type(value, u32);
} name_ids SEC(".maps");

/* How a word of the text differs from that of a constant prefix. The compiler folds the rest. */
static __always_inline u64 difference(const u8 *text, const char *prefix, int length, int start)
{
	int bytes = length - start;
	u64 wanted = 0;

	if (bytes <= 0)
		return 0;
	if (bytes > sizeof(u64))
		bytes = sizeof(u64);
	__builtin_memcpy(&wanted, prefix + start, bytes);
	return (*(u64 *)(text + start) ^ wanted) << (64 - 8 * bytes);
}

/* For prefixes of up to 16 bytes. */
#define STARTS_WITH(text, prefix)                                                                  \
	!(difference(text, prefix, sizeof(prefix) - 1, 0) |                                        \
	  difference(text, prefix, sizeof(prefix) - 1, 8))

static __always_inline bool is_digit(u8 c)
{
	return (u8)(c - '0') <= 9;
}

/* `bpf_prog_` and a 16-digit tag, unlike bpf_prog_load and its kin. */
static __always_inline bool is_program(const u8 *text)
{
	if (!STARTS_WITH(text, "bpf_prog_"))
		return false;
	for (int i = 9; i < 25; i++)
		if (text[i] < '0' || text[i] > 'f' || text[i] == '_')
			return false;
	return true;
}

static long kflame_find_offset(u32 index, struct row **row)
{
	const u8 *text;

	if (index > ROW_TEXT_BYTES - 5)
		return 1;
	text = (*row)->text + index;
	return !text[0] || text[0] == '+';
}

static __always_inline bool is_entry(struct row *row)
{
	u64 plus = bpf_loop(ROW_TEXT_BYTES, kflame_find_offset, &row, 0) - 1;

	barrier_var(plus);
	if (plus > ROW_TEXT_BYTES - 5)
		return false;
	return row->text[plus] == '+' && row->text[plus + 3] <= LAST_ENTRY_DIGIT &&
	       row->text[plus + 4] == '/';
}

/* By the list in kflame-kernel's machinery.rs. */
static __always_inline enum frame_class listed_class(const u8 *text)
{
	u64 first = ((u64 *)text)[0], second = ((u64 *)text)[1];

#pragma nounroll
	for (int i = 0; i < NAME_RULES; i++) {
		const volatile struct name_rule *rule = &machinery.rule[i];

		if ((first & rule->mask[0]) == rule->start[0] &&
		    (second & rule->mask[1]) == rule->start[1])
			return rule->class;
	}
	return FRAME_PLAIN;
}

static __always_inline enum frame_class classify(struct row *row)
{
	const u8 *text = row->text;
	enum frame_class class;

	if (STARTS_WITH(text, "0x"))
		return FRAME_UNNAMED;
	/* Each function that is not inlined is a frame, so all their names must begin alike. */
	if (is_program(text))
		return STARTS_WITH(text + 25, "_kflame_") ? FRAME_OWN_PROGRAM : FRAME_PROGRAM;
	if (STARTS_WITH(text, "bpf_trampoline_") && is_digit(text[15]))
		return FRAME_TRAMPOLINE;
	class = listed_class(text);
	/* The label `ftrace_call` stands at a call, so what returns there looks like an entry. */
	return (class == FRAME_PLAIN || class == FRAME_GLUE) && is_entry(row) ? FRAME_ENTRY : class;
}

/* Fills the row and returns its class, or a negative error. Global, so it is verified once. */
__noinline int kflame_name(struct row *row, u64 address, u32 exact)
{
	/* %pB looks one byte back: a call at a function's very end returns into the next one. */
	static const char as_return[] = "%pB", as_instruction[] = "%pS";
	long length;

	if (!row)
		return -1;
	__builtin_memset(row, 0, sizeof(*row));
	/* The kernel would give the name of the module's last function. */
	if (exact && is_in_veneer(address)) {
		__builtin_memcpy(row->text, VENEER, sizeof(VENEER));
		return FRAME_GLUE;
	}
	row->address = address;
	if (exact)
		length = bpf_snprintf((char *)row->text, ROW_TEXT_BYTES, as_instruction,
				      &row->address, sizeof(u64));
	else
		length = bpf_snprintf((char *)row->text, ROW_TEXT_BYTES, as_return, &row->address,
				      sizeof(u64));
	if (length < 0)
		return -1;
	if (length > ROW_TEXT_BYTES)
		__builtin_memcpy(row->text + ROW_TEXT_BYTES - 4, "...", 4);
	return classify(row);
}

/* The row's id, published to user space if it is new; 0 if the ring is full. */
static __noinline u32 kflame_name_id(struct row *row)
{
	struct name_record *record;
	u32 *known, id;
	u64 serial;

	known = bpf_map_lookup_elem(&name_ids, row);
	if (known)
		return *known;

	/* Reserved first, so the name precedes every record of a CPU that finds the id. */
	record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (!record)
		return 0;
	serial = __sync_fetch_and_add(&serials.next_name, 1) + 1;
	id = serial;
	if (serial >= SINGLE_USE_NAME || bpf_map_update_elem(&name_ids, row, &id, BPF_NOEXIST))
		id = __sync_fetch_and_add(&serials.next_single_use_name, 1) % SINGLE_USE_NAME |
		     SINGLE_USE_NAME;
	record->kind = RECORD_NAME;
	record->id = id;
	record->row = *row;
	submit(record);
	return id;
}
