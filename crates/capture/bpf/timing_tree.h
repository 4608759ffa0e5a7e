/* The call tree, its figures on each CPU, and the histograms. */
#pragma once

#include "ring.h"
#include "timing_shared.h"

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

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, struct histogram_key);
	__type(value, u64);
} histograms SEC(".maps");

#define for_each_measure(m)                                                                        \
	_Pragma("unroll") for (u32 m = 0; m < MEASURES;                                            \
			       m++) if (m < FIRST_PERF_MEASURE + timing.perf_counters)

static __always_inline struct node_stats *stats_of(u32 node)
{
	u32 index = bpf_get_smp_processor_id() * timing.nodes + node;

	return node < timing.nodes ? bpf_map_lookup_elem(&node_stats, &index) : NULL;
}

/* Publishes the node if it is new. NO_NODE if there is no room for it. */
static __always_inline u32 node_of(struct node_key *key)
{
	u32 *known = bpf_map_lookup_elem(&nodes, key);
	struct node_record *record;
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
	/* If another CPU was quicker, user space finds two nodes on one path and adds them up. */
	bpf_map_update_elem(&nodes, key, &node, BPF_NOEXIST);
	*record = (struct node_record){RECORD_NODE, node, *key};
	submit(record);
	return node;
}

/* Free of branches, each of which would double the verifier's work. */
static __always_inline u32 bucket_of(u64 value)
{
	u64 octave = 0;

#pragma unroll
	for (u32 bits = 32; bits; bits /= 2) {
		u64 above = value / BUCKETS_PER_OCTAVE >> octave >> bits;

		above = -above;
		barrier_var(above);
		octave += (above >> 63) * bits;
	}
	return octave * BUCKETS_PER_OCTAVE + (value >> octave);
}

__noinline int kflame_histogram(u32 owner, u32 measure, u64 value)
{
	struct histogram_key key = {owner, measure, bucket_of(value)};
	u64 *count = bpf_map_lookup_elem(&histograms, &key);
	u64 zero = 0;

	if (!count) {
		bpf_map_update_elem(&histograms, &key, &zero, BPF_NOEXIST);
		count = bpf_map_lookup_elem(&histograms, &key);
	}
	if (count)
		bump(*count);
	return 0;
}
