/*
 * With `$retval`, nobody knows where a call's figures belong until its outermost call has returned.
 * So they go to a log for each task, and from there to user space, which adds them up.
 */
#pragma once

#include "timing/tree.h"

struct call_log {
	u32 entries;
	/* Since the task's outermost call began */
	u32 calls;
	/* A part of it has found the ring full. */
	u64 is_broken;
	struct log_header header;
	struct log_entry entry[LOG_ENTRIES];
};

/* By thread slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct call_log);
} call_logs SEC(".maps");

/* What the expressions have made of a return */
struct result {
	u64 time_ns;
	/* As generated_filter returns it */
	u64 verdict;
	u64 lacks_arguments;
	u64 value[MAX_LABEL_BYTES / sizeof(u64)];
};

static __always_inline struct call_log *log_at(u32 slot)
{
	return timing.awaits_results ? bpf_map_lookup_elem(&call_logs, &slot) : NULL;
}

static __always_inline void restart_log(u32 slot)
{
	struct call_log *log = log_at(slot);

	if (log) {
		log->entries = log->calls = log->is_broken = 0;
		log->header.kind = RECORD_CALL_LOG;
		log->header.slot = slot;
		log->header.is_first = true;
	}
}

static __always_inline void send_log(struct call_log *log, u32 root)
{
	u64 entries = log->entries;

	barrier_var(entries);
	log->header.root = root;
	if (!log->is_broken && entries <= LOG_ENTRIES)
		log->is_broken = bpf_ringbuf_output(
			&records, &log->header,
			sizeof(log->header) + entries * sizeof(struct log_entry), wakeup_flags());
	log->entries = log->header.is_first = 0;
}

/* NULL for an index of -1. */
static __always_inline struct log_entry *entry_at(struct call_log *log, u64 index)
{
	barrier_var(index);
	if (index >= LOG_ENTRIES)
		return NULL;
	barrier_var(index);
	return &log->entry[index];
}

/* Makes the log's last entry one to add to for this node. */
__noinline int kflame_log(u32 slot, u32 node)
{
	struct call_log *log = log_at(slot);
	struct log_entry *entry = log ? entry_at(log, (u64)log->entries - 1) : NULL;

	if (!log || (entry && entry->node == node && !entry->is_finished))
		return 0;
	if (log->entries >= LOG_ENTRIES)
		send_log(log, NO_NODE);
	entry = entry_at(log, log->entries++);
	if (entry)
		*entry = (struct log_entry){node};
	return 0;
}

/* Where the thread adds to a node's figures. */
static __always_inline struct node_stats *stats_for(struct thread *thread, u32 node)
{
	struct log_entry *entry;
	struct call_log *log;

	if (!timing.awaits_results)
		return stats_of(node);
	log = log_at(thread->slot);
	if (!log || node == NO_NODE)
		return NULL;
	kflame_log(thread->slot, node);
	entry = entry_at(log, (u64)log->entries - 1);
	return entry ? &entry->stats : NULL;
}

static __always_inline void log_as_finished(struct node_stats *stats)
{
	((struct log_entry *)((void *)stats - __builtin_offsetof(struct log_entry, stats)))
		->is_finished = true;
}

/* An outermost call has returned: the task's own, or one in an interrupt that broke into it. */
__noinline int kflame_settle(u32 slot, u32 root, u32 hook, u32 is_tasks_own, struct result *result)
{
	struct call_log *log = log_at(slot);
	struct cpu_area *cpu = this_cpu();

	if (!log || !cpu || !result)
		return 0;
	note_failed_reads(cpu, result->verdict >> 1);
	if (result->lacks_arguments)
		bump(cpu->stats.unmatched_returns);
	log->header.hook = hook;
	log->header.matches = result->verdict & 1;
	__builtin_memcpy(log->header.value, result->value, sizeof(result->value));
	if (log->header.matches || !is_tasks_own)
		send_log(log, root);
	if (is_tasks_own && log->is_broken && log->header.matches)
		__sync_fetch_and_add(&cpu->stats.lost[LOSS_RING], log->calls);
	return 0;
}
