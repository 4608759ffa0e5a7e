/* The addresses that function_graph and return probes have replaced with their trampolines. */
#pragma once

#include "common/anchor.h"
#include "common/state.h"

/* All the words of function_graph's shadow stack, and as many return probes */
#define MAX_SEARCH_STEPS 1024

/* Goes from the newest call to the oldest, so one serves a whole stack. It starts as zeros. */
struct return_search {
	u64 has_begun;
	/* The next return probe */
	u64 node;
	/* The part of the shadow stack that is left */
	u64 shadow_bottom;
	u64 shadow_top;
	u64 key;
	u64 address;
};

/* Not where the kernel hides its addresses. */
static __always_inline bool knows_trampolines(void)
{
	return settings.return_probe_trampoline || settings.graph_trampoline;
}

static __always_inline bool is_return_trampoline(u64 address)
{
	return address == settings.graph_trampoline || address == settings.return_probe_trampoline;
}

static __always_inline void begin_search(struct return_search *search)
{
	u64 task = bpf_get_current_task();
	s64 index;

	*search = (struct return_search){true};
	if (settings.layout.return_probes)
		search->node = word_at(task + settings.layout.return_probes);
	if (!settings.layout.shadow_stack)
		return;
	index = (s32)word_at(task + settings.layout.shadow_index);
	search->shadow_bottom = word_at(task + settings.layout.shadow_stack);
	search->shadow_top = search->shadow_bottom + settings.layout.shadow_index_start +
			     index * settings.layout.shadow_index_bytes;
}

static __always_inline bool take_shadow_word(struct return_search *search)
{
	u64 word = search->shadow_top - sizeof(u64);

	if (search->shadow_top <= search->shadow_bottom)
		return false;
	search->shadow_top = word;
	if (word_at(word) == search->key)
		search->address = word_at(word + settings.layout.shadow_address);
	return true;
}

static __always_inline bool take_return_probe(struct return_search *search)
{
	u64 node = search->node;

	if (!node)
		return false;
	search->node = word_at(node);
	if (word_at(node + settings.layout.probe_key) != search->key)
		return knows_trampolines();
	search->address = word_at(node + settings.layout.probe_address);
	return true;
}

/* What one probe has saved may be the trampoline of an older one, on the same call. */
static long kflame_undo_probe(u32 step, struct return_search **context)
{
	struct return_search *search = *context;

	if (!knows_trampolines() || search->address == settings.return_probe_trampoline)
		return !take_return_probe(search);
	return search->address != settings.graph_trampoline || !take_shadow_word(search);
}

/* `key` is as call_key gives it. Returns a trampoline if the true address is not found. */
__noinline u64 kflame_true_return(struct return_search *search, u64 address, u64 key)
{
	if (!search)
		return address;
	if (!search->has_begun)
		begin_search(search);
	search->key = key;
	search->address = address;
	bpf_loop(MAX_SEARCH_STEPS, kflame_undo_probe, &search, 0);
	return search->address;
}
