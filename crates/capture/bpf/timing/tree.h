/* The call tree, its figures on each CPU, and the histograms. */
#pragma once

#include "common/ring.h"
#include "timing/shared.h"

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

#define RECENT_BITS 12

/* The key of each node. It is written before anything leads to it, and never again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct node_key);
} node_keys SEC(".maps");

/* By a hash of the key, what was last found in the two hash maps, whose look-ups cost ten times
 * more */
struct {
	/* Plus 1 */
	u32 nodes[1 << RECENT_BITS];
	u32 buckets[1 << RECENT_BITS];
} recent SEC(".data.recent");

static __always_inline u64 place_among_recent(u64 word)
{
	return word * 0x9e3779b97f4a7c15ULL >> (64 - RECENT_BITS);
}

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
	u32 *place = &recent.nodes[place_among_recent(low + 0x10001 * high)],
	    node = READ_ONCE(*place) - 1;
	u32 index = node;
	union node_words *known = bpf_map_lookup_elem(&node_keys, &index);

	if (likely(known && known->word[0] == low && known->word[1] == high))
		return node;
	node = kflame_node(low, high);
	WRITE_ONCE(*place, node + 1);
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

/* An index past the buckets if they are all in use. */
__noinline u32 kflame_bucket(u64 key)
{
	u32 *known = bpf_map_lookup_elem(&histograms, &key), index;
	struct bucket *bucket;

	if (known)
		return *known;
	if (READ_ONCE(next_bucket) >= timing.buckets)
		return timing.buckets;
	index = __sync_fetch_and_add(&next_bucket, 1);
	bucket = bpf_map_lookup_elem(&buckets, &index);
	/* If another CPU was quicker, user space finds two buckets with one key and adds them up.
	 */
	if (bucket) {
		*(u64 *)&bucket->key = key;
		bpf_map_update_elem(&histograms, &key, &index, BPF_NOEXIST);
	}
	return index;
}

__noinline int kflame_histogram(u64 owner, u64 measure, u64 value)
{
	/* A histogram_key */
	u64 key = (u32)owner | measure << 32 | (u64)bucket_of(value) << 48;
	u32 *place = &recent.buckets[place_among_recent(key)], index = READ_ONCE(*place);
	struct bucket *bucket = bpf_map_lookup_elem(&buckets, &index);

	/* One that is not in use yet has a key of zeros, and no count. */
	if (unlikely(!bucket || *(u64 *)&bucket->key != key || !READ_ONCE(bucket->count))) {
		index = kflame_bucket(key);
		WRITE_ONCE(*place, index);
		bucket = bpf_map_lookup_elem(&buckets, &index);
	}
	if (bucket)
		bump(bucket->count);
	return 0;
}
