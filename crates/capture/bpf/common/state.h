/* The settings, and each CPU's stats and counters. */
#pragma once

#include "common/control.h"
#include "common/ring.h"

const volatile struct stack_settings settings SEC(".rodata.stacks");
struct serials serials SEC(".data.serials");

/* An entry for each CPU. Unlike a per-CPU map it can be mapped, and read with no system call. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct cpu_area));
} cpu_areas SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct hook_facts);
} hook_facts SEC(".maps");

static __always_inline struct cpu_area *this_cpu(void)
{
	u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&cpu_areas, &cpu);
}

static __always_inline u64 *counter_of(struct cpu_area *cpu, u64 id)
{
	barrier_var(id);
	if (id >= settings.counters)
		return NULL;
	barrier_var(id);
	return (u64 *)(cpu + 1) + id;
}

static __always_inline u64 *column_of(u64 *counter, enum column column)
{
	return counter + (u64)column * settings.counters;
}

static __always_inline struct hook_facts *facts_of(u32 hook)
{
	return bpf_map_lookup_elem(&hook_facts, &hook);
}

static __always_inline bool is_inside(u32 hook, u64 return_address)
{
	struct hook_facts *facts = facts_of(hook);

	return facts && return_address - 1 - facts->start < facts->bytes;
}

static __always_inline void lose_hit(struct cpu_area *cpu, u64 cause)
{
	barrier_var(cause);
	if (cause < LOSSES)
		bump(cpu->stats.lost[cause]);
	if (settings.places_losses)
		bump(serials.lost_events);
}

static __always_inline void note_failed_reads(struct cpu_area *cpu, u64 count)
{
	if (count)
		__sync_fetch_and_add(&cpu->stats.failed_reads, count);
}

/* Knuth's linear congruential generator, whose high bits are good and cost four instructions. */
static __always_inline u64 random_32_bits(struct cpu_area *cpu)
{
	u64 state = cpu->random * 6364136223846793005ULL + 1;

	cpu->random = state;
	return state >> 32;
}

/* Only where loads need no helper. A bad address reads as 0. */
static __always_inline const u64 *two_words_at(u64 address)
{
	return bpf_rdonly_cast((void *)address, settings.layout.two_words);
}

static __always_inline u64 load_word(u64 address, bool directly)
{
	u64 word;

	if (!directly) {
		u64 copy;

		bpf_probe_read_kernel(&copy, sizeof(copy), (void *)address);
		return copy;
	}
	word = *two_words_at(address);
	/* The verifier refuses this load if the compiler merges it with another kind. */
	barrier_var(word);
	return word;
}

static __always_inline u64 word_at(u64 address)
{
	return load_word(address, settings.loads != LOADS_BY_HELPER);
}
