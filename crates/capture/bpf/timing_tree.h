/* The call tree, its figures on each CPU, and the histograms. */
#pragma once

#include "ring.h"
#include "timing_shared.h"

const volatile struct timing_settings timing SEC(".rodata.timing");
u32 next_node SEC(".data.nodes");
u32 next_bucket SEC(".data.buckets");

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

/* Indexes into `buckets` */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, struct histogram_key);
	__type(value, u32);
} histograms SEC(".maps");

/* Mapped, since a CPU skips all kprobes while a task on it is in a system call that reads a map. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, u32);
	__type(value, struct bucket);
} buckets SEC(".maps");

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
	u32 *known = bpf_map_lookup_elem(&histograms, &key);
	struct bucket *bucket;
	u32 index;

	if (!known && READ_ONCE(next_bucket) >= timing.buckets)
		return 0;
	index = known ? *known : __sync_fetch_and_add(&next_bucket, 1);
	bucket = bpf_map_lookup_elem(&buckets, &index);
	if (!bucket)
		return 0;
	/* If another CPU was quicker, user space finds two buckets with one key and adds them up.
	 */
	if (!known) {
		bucket->key = key;
		bpf_map_update_elem(&histograms, &key, &index, BPF_NOEXIST);
	}
	bump(bucket->count);
	return 0;
}
