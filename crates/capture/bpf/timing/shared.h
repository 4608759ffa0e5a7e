/* What the timing programs and user space exchange. */
#pragma once

#include "common/shared.h"

enum timing_limit {
	MEASURE_WALL = 0,
	MEASURE_CPU = 1,
	FIRST_PERF_MEASURE = 2,
	MAX_PERF_COUNTERS = 4,
	MEASURES = FIRST_PERF_MEASURE + MAX_PERF_COUNTERS,
	MAX_OPEN_CALLS = 48,
	MAX_MARKS = 510,
	/* Hooks beyond this many share their sums, which only widens an interval. */
	PICK_SUMS = 16,
	/* Added to a measure, these key its histograms of products. */
	PRODUCTS = MEASURES,
	LARGE_PRODUCTS = 2 * MEASURES,
	/* Both factors of a large product lack this many bits. */
	LARGE_SHIFT = 16,
	LOG_ENTRIES = 32,
	NO_NODE = 0x7fffffff,
};

struct timing_settings {
	/* An outermost call is measured if 32 random bits are below this. */
	u64 measure_below;
	u64 slower_than_ns;
	u32 perf_counters;
	u32 nodes;
	/* A bit for each measure that has histograms */
	u32 histograms;
	u32 timelines;
	/* What an outermost call returns decides whether it counts, and under which values. */
	u32 awaits_results;
	u32 histograms_by_node;
};

/* What the way into the programs and out of them adds to a call. calibration.h measures it. */
struct calibration {
	/* To the call's own time, and to its caller's besides. User space sets these. */
	u64 inner_ns;
	u64 outer_ns;
	u64 entered_ns;
	/* Sums over the calls that user space makes */
	u64 calls;
	u64 measured_ns;
	u64 in_programs_ns;
};

/* In place of a stack: how a call follows the hooked call that it lies beneath */
enum call_link {
	LINK_CALLED = NO_COUNTER - 2,
	LINK_JUMPED = NO_COUNTER - 3,
};

enum node_kind {
	/* A call from outside the hooked functions; `stack` is a counter, which has its callers. */
	NODE_ROOT,
	/* `stack` is a call_link, a counter that has its callers, or NO_COUNTER if they are
	 * unknown. */
	NODE_CALL,
	/*
	 * Time off the CPU; `stack` is a counter, which has the frames down to the scheduler.
	 * `hook` is the origin of its waker, or 0.
	 */
	NODE_SLEEP,
};

/* A node of the call tree. */
struct node_key {
	u32 kind;
	u32 parent;
	u32 hook;
	u32 stack;
};

struct node_record {
	u32 kind;
	u32 node;
	struct node_key key;
};

/* One node on one CPU. */
struct node_stats {
	u64 calls;
	/* Without what lies beneath it */
	u64 own[MEASURES];
	/* Over its finished calls, with what lies beneath */
	u64 sum[MEASURES];
	u64 max[MEASURES];
};

/* What is to be added to a node, once the result of its outermost call is known */
struct log_entry {
	u32 node;
	/* It ends a call, whose costs are the sums. */
	u32 is_finished;
	struct node_stats stats;
};

/* Followed by its entries. */
struct log_header {
	u32 kind;
	u32 slot;
	/* What came from this slot before, and has had no verdict, is to be dropped. */
	u32 is_first;
	/* The node of the outermost call that has now returned, or NO_NODE */
	u32 root;
	u32 hook;
	u32 matches;
	u64 value[MAX_LABEL_BYTES / sizeof(u64)];
};

struct open_call {
	u64 stack_pointer;
	u32 node;
	u16 hook;
	/* 0 in a task, 1 in a softirq, 2 in a hard interrupt */
	u8 level;
	u8 is_root;
	u64 clock_at_entry[MEASURES];
};

/* A task that is inside hooked functions. */
struct thread {
	u32 depth;
	/* A program is at work on it, and may have been interrupted. */
	u32 busy;
	/* --every passed its outermost call over. That is in calls[0], and the depth stays 0. */
	u32 skipped;
	/* What time is being charged to */
	u32 node;
	u32 asleep;
	/* While its context switch calls hooked functions: the depth that it sleeps at, and the
	 * node */
	u32 sleep_depth;
	u32 sleep_node;
	/* The origin of the last wake-up since it ran */
	u32 waker;
	u64 slot;
	/* The readings at which charging last resumed */
	u64 resumed[MEASURES];
	/* All that has been charged: it stands still in probes, and for other tasks. */
	u64 clock[MEASURES];
	struct open_call calls[MAX_OPEN_CALLS];
	/* With --every: what each hook's calls under the outermost one have cost, by each measure
	 */
	u64 pick_sums[PICK_SUMS * MEASURES];
};

enum mark_kind {
	MARK_ENTER,
	MARK_SLEEP,
	/* Ends the innermost call or sleep. */
	MARK_END,
};

struct mark {
	u64 time_ns;
	u32 kind;
	u32 hook;
};

/* Followed by its marks. */
struct timeline_header {
	u32 kind;
	u32 marks;
	u32 pid;
	u32 tid;
	u64 end_ns;
	u8 comm[16];
};
