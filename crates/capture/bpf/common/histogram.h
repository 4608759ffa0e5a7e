/* Histograms that all CPUs share. */
#pragma once

#include "common/state.h"

/* Values below twice this have a bucket each, and each later octave this many. */
#define BUCKETS_PER_OCTAVE 8
#define RECENT_BITS 12

u32 next_bucket SEC(".data.buckets");
/* By a hash of the key, what was last found in the hash map, whose look-ups cost ten times more */
u32 recent_buckets[1 << RECENT_BITS] SEC(".data.recent_buckets");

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

static __always_inline u64 place_among_recent(u64 word)
{
	return word * 0x9e3779b97f4a7c15ULL >> (64 - RECENT_BITS);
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
	if (READ_ONCE(next_bucket) >= settings.buckets)
		return settings.buckets;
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
	u32 *place = &recent_buckets[place_among_recent(key)], index = READ_ONCE(*place);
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
