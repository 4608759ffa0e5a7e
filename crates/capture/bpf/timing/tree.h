/* The call tree, and its figures on each CPU. */
#pragma once

#include "common/histogram.h"
#include "timing/shared.h"

const volatile struct timing_settings timing SEC(".rodata.timing");
u32 next_node SEC(".data.nodes");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, struct node_key);
	__type(value, u32);
} nodes SEC(".maps");

/* All the nodes of the first CPU, then those of the next. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, u32);
	__type(value, struct node_stats);
} node_stats SEC(".maps");

/* The key of each node. It is written before anything leads to it, and never again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct node_key);
} node_keys SEC(".maps");

/* By a hash of the key: the node that was last found, plus 1 */
u32 recent_nodes[1 << RECENT_BITS] SEC(".data.recent_nodes");

#define for_each_measure(m)                                                                        \
	_Pragma("unroll") for (u32 m = 0; m < MEASURES;                                            \
			       m++) if (m < FIRST_PERF_MEASURE + timing.perf_counters)

static __always_inline struct node_stats *stats_of(u32 node)
{
	u32 index = bpf_get_smp_processor_id() * timing.nodes + node;

	return node < timing.nodes ? bpf_map_lookup_elem(&node_stats, &index) : NULL;
}

/* Publishes the node if it is new. NO_NODE if there is no room for it. */
static __always_inline u32 find_or_add_node(struct node_key *key)
{
	u32 *known = bpf_map_lookup_elem(&nodes, key);
	struct node_record *record;
	struct node_key *kept;
	u32 node;

	if (known)
		return *known;
	if (READ_ONCE(next_node) >= timing.nodes)
		return NO_NODE;
	record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (!record)
		return NO_NODE;
	node = __sync_fetch_and_add(&next_node, 1);
	if (node >= timing.nodes) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
		return NO_NODE;
	}
	kept = bpf_map_lookup_elem(&node_keys, &node);
	if (kept)
		*kept = *key;
	/* If another CPU was quicker, user space finds two nodes on one path and adds them up. */
	bpf_map_update_elem(&nodes, key, &node, BPF_NOEXIST);
	*record = (struct node_record){RECORD_NODE, node, *key};
	submit(record);
	return node;
}

/* A key in two words, which are cheaper to compare. */
union node_words {
	struct node_key key;
	u64 word[2];
};

__noinline u32 kflame_node(u64 kind_and_parent, u64 hook_and_stack)
{
	union node_words wanted = {.word = {kind_and_parent, hook_and_stack}};

	return find_or_add_node(&wanted.key);
}

static __always_inline u32 node_of(enum node_kind kind, u64 parent, u64 hook, u64 stack)
{
	u64 low = kind | parent << 32, high = hook | stack << 32;
	u32 *place = &recent_nodes[place_among_recent(low + 0x10001 * high)],
	    node = READ_ONCE(*place) - 1;
	u32 index = node;
	union node_words *known = bpf_map_lookup_elem(&node_keys, &index);

	if (likely(known && known->word[0] == low && known->word[1] == high))
		return node;
	node = kflame_node(low, high);
	WRITE_ONCE(*place, node + 1);
	return node;
}
