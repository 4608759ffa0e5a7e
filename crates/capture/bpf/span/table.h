/*
 * The spans that are open. A hash map would take locks, which a hook on lock contention must not.
 * And while user space read it, the kernel would skip the kprobes that end spans.
 */
#pragma once

#include "common/arch.h"
#include "span/shared.h"

#define FREE 0
#define TAKEN 1
#define PLACES 32
#define NO_SPAN -1
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

const volatile struct span_settings spans SEC(".rodata.spans");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct span));
} open_spans SEC(".maps");

static __always_inline struct span *span_at(u32 slot)
{
	return bpf_map_lookup_elem(&open_spans, &slot);
}

/* With the key's other words, it fixes the first. So equal tags are no mere likeness. */
static __always_inline u64 tag_of(const u64 *key)
{
	u64 others = 0;

#pragma unroll
	for (int i = 1; i < MAX_KEY_WORDS; i++) {
		if (i < spans.key_words) {
			others = (others + key[i]) * GOLDEN_RATIO;
			others ^= others >> 32;
		}
	}
	/* The two keys that give FREE and TAKEN are neither small numbers nor addresses. */
	return (key[0] + others + 0x5555555555555555ULL) * GOLDEN_RATIO;
}

static __always_inline u32 slot_of(u64 tag, u32 place)
{
	return ((tag >> (64 - spans.slot_bits)) + place * (place + 1) / 2) &
	       ((1 << spans.slot_bits) - 1);
}

static __always_inline bool has_key(const struct span *span, u64 tag, const u64 *key)
{
	u64 difference = READ_ONCE(span->tag) ^ tag;

#pragma unroll
	for (int i = 1; i < MAX_KEY_WORDS; i++)
		if (i < spans.key_words)
			difference |= span->more_key[i - 1] ^ key[i];
	return !difference;
}

/* The slot of the span with this key. If it `takes` it, the caller must set that slot FREE. */
__noinline int kflame_find_span(struct operands *operands, u32 takes)
{
	struct span *home;
	u64 tag;
	u32 homed;

	if (!operands)
		return NO_SPAN;
	tag = tag_of(operands->key);
	home = span_at(slot_of(tag, 0));
	if (!home)
		return NO_SPAN;
	homed = READ_ONCE(home->homed);
#pragma nounroll
	for (u32 place = 0; homed && place < PLACES; place++, homed >>= 1) {
		u32 slot = slot_of(tag, place);
		struct span *span = homed & 1 ? span_at(slot) : NULL;

		if (!span || !has_key(span, tag, operands->key))
			continue;
		if (!takes)
			return slot;
		if (__sync_val_compare_and_swap(&span->tag, tag, TAKEN) != tag)
			return NO_SPAN;
		__sync_fetch_and_and(&home->homed, ~(1U << place));
		return slot;
	}
	return NO_SPAN;
}

/* Takes a free slot for this tag, and returns which of its places that is. */
__noinline int kflame_free_place(u64 tag)
{
#pragma nounroll
	for (u32 place = 0; tag > TAKEN && place < PLACES; place++) {
		struct span *span = span_at(slot_of(tag, place));

		if (span && __sync_val_compare_and_swap(&span->tag, FREE, TAKEN) == FREE)
			return place;
	}
	return NO_SPAN;
}

/* From now on the span can be found. */
static __always_inline void list_span(struct span *span, u64 tag, const u64 *key, u32 place)
{
	struct span *home = span_at(slot_of(tag, 0));

#pragma unroll
	for (int i = 1; i < MAX_KEY_WORDS; i++)
		if (i < spans.key_words)
			span->more_key[i - 1] = key[i];
	barrier();
	STORE_LAST(span->tag, tag);
	if (home)
		__sync_fetch_and_or(&home->homed, 1U << place % PLACES);
}

static __always_inline void free_span(struct span *span)
{
	barrier();
	STORE_LAST(span->tag, FREE);
}
