/* A stack's first hit goes out as a record, so one that never comes again takes no counter. */
#pragma once

#include "stack/counters.h"

#define SIGHTING_BITS 20

/* A bit for each hash. A stack that finds its bit taken merely gets its counter at once. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, (1 << SIGHTING_BITS) / 64);
	__type(key, u32);
	__type(value, u64);
} sightings SEC(".maps");

static __always_inline bool is_first_sight(const struct walk *walk)
{
	u32 hash = walk->at.hash;
	u32 bit = hash_with(hash ^ hash >> 16, walk->key.cut) >> (32 - SIGHTING_BITS),
	    index = bit / 64;
	u64 *word = bpf_map_lookup_elem(&sightings, &index);

	if (!word || *word >> (bit % 64) & 1)
		return false;
	*word |= 1ULL << (bit % 64);
	return true;
}

static __always_inline bool publish_hit(struct walk *walk)
{
	struct stack_header *header = (void *)walk->record_start;
	u64 bytes = sizeof(*header) + walk->key.frames % FRAME_SLOTS * sizeof(u32);

	header->kind = RECORD_STACK;
	header->counter = NO_COUNTER;
	if (settings.weighs)
		header->weight = walk->weight;
	return !bpf_ringbuf_output(&records, header, bytes, wakeup_flags());
}
