/* Gives each stack a counter, or with --by each stack and value, and tells user space once. */
#pragma once

#include "stack/unwind.h"

/* A record stood for the hit itself. */
#define COUNTED_BY_RECORD NO_COUNTER
#define RING_FULL (NO_COUNTER - 1)
/* In place of an origin: there was no room to take the user stack, or to publish it. */
#define USER_STACK_LOST 0xffffffff

/* Both keys are cut to size at load time. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(struct stack_key));
	__uint(value_size, sizeof(u32));
} stacks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(struct split_key));
	__uint(value_size, sizeof(u32));
} splits SEC(".maps");

/* A counter that no map keeps serves this one hit. */
static __always_inline u32 new_counter(void *map, const void *key, bool may_keep)
{
	u32 counter;

	if (READ_ONCE(serials.next_counter) >= settings.counters)
		return NO_COUNTER;
	counter = __sync_fetch_and_add(&serials.next_counter, 1);
	if (counter >= settings.counters)
		return NO_COUNTER;
	if (may_keep)
		bpf_map_update_elem(map, key, &counter, BPF_NOEXIST);
	return counter;
}

/* With no counter to be had, each hit of this stack is a record: slower, but as exact. */
static __always_inline u32 publish_once(struct walk *walk, void *map, const void *key,
					bool may_keep)
{
	u32 *known = bpf_map_lookup_elem(map, key);
	u32 name_bytes = settings.depth * sizeof(u32);
	struct stack_header *record;
	u32 counter;

	walk->was_known = !!known;
	if (known)
		return *known;
	record = bpf_ringbuf_reserve(&records, sizeof(*record) + settings.value_bytes + name_bytes,
				     0);
	if (!record)
		return RING_FULL;
	counter = new_counter(map, key, may_keep);
	*record = header_of(RECORD_STACK, counter, &walk->key);
	record->origin = walk->split.origin;
	record->weight = walk->weight;
	bpf_probe_read_kernel(record + 1, settings.value_bytes, walk->split.value);
	bpf_probe_read_kernel((void *)(record + 1) + settings.value_bytes, name_bytes,
			      walk->key.name);
	submit(record);
	return counter;
}

/* With --by this counter only serves remembering, and user space never hears of it. */
static __noinline u32 kflame_stack(struct walk *walk)
{
	bool may_keep = !walk->at.has_single_use_name;
	u32 *known;

	if (!settings.value_bytes)
		return publish_once(walk, &stacks, &walk->key, may_keep);
	known = bpf_map_lookup_elem(&stacks, &walk->key);
	walk->was_known = !!known;
	if (known)
		return *known;
	return may_keep ? new_counter(&stacks, &walk->key, true) : NO_COUNTER;
}

static __noinline u32 kflame_split(struct walk *walk, u32 stack)
{
	walk->split.stack = stack;
	return publish_once(walk, &splits, &walk->split,
			    stack != NO_COUNTER && !(walk->split.origin & SINGLE_USE_NAME));
}
