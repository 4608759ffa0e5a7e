/* What the system call programs and user space exchange. */
#pragma once

#include "common/kernel.h"

enum syscall_limit {
	/* For each ABI. A call's slot is its number, but for the next two. */
	SYSCALL_SLOTS = 1024,
	UNKNOWN_SLOT = 991,
	SOCKETCALL_SLOT = 992,
	SOCKETCALLS = 20,
	MAX_COPIES = 3,
};

enum syscall_flag {
	SYSCALL_SELECTED = 1,
	SYSCALL_NEVER_RETURNS = 2,
	SYSCALL_EXECS = 4,
	/* socketcall, whose first argument names the real call. */
	SYSCALL_MULTIPLEXES = 8,
};

/* As `Shape` in kflame-syscalls. */
enum copy_shape {
	COPY_FIXED,
	COPY_STRING,
	COPY_STRINGS,
	COPY_SIZED,
	COPY_SIZED_BY_POINTER,
	COPY_SIZED_BY_RESULT,
	COPY_VECTOR,
	COPY_MESSAGE,
};

/* As `part` in kflame-syscalls. */
enum blob_part {
	PART_WHOLE = 0,
	PART_ITEM = 1,
	PART_ITEM_ADDRESS = 128,
	PART_MESSAGE_HEADER = 250,
	PART_MESSAGE_NAME = 251,
	PART_NEW_ARGUMENTS = 252,
	PART_NEW_COUNT = 253,
};

enum syscall_outcome {
	OUTCOME_RETURNED,
	OUTCOME_NEVER_RETURNS,
	OUTCOME_UNFINISHED,
};

struct memory_copy {
	u16 shape;
	u16 argument;
	u32 bytes;
};

struct syscall_rule {
	u8 flags;
	u8 parameters;
	/* Each has a bit for each copy. */
	u8 at_entry;
	u8 at_exit;
	/* Which of the generated filters applies, from 1; or 0. */
	u16 filter;
	/* A bit for each argument that is an int, whose sign a register may not hold */
	u16 ints;
	struct memory_copy copies[MAX_COPIES];
};

struct syscall_settings {
	u32 only_failed;
	u32 only_counts;
	u32 filter_needs_result;
};

/* Blobs of memory follow it in the ring. The generated filter reads the first three fields. */
struct syscall_record {
	u64 args[6];
	s64 result;
	u32 filter;
	u32 number;
	u64 time_ns;
	u64 duration_ns;
	/* How many calls had been lost before this one. */
	u64 lost;
	u64 comm[2];
	u32 pid;
	u32 tid;
	/* The 32-bit ABI's slots follow those of the native one. */
	u32 slot;
	u32 outcome;
};

struct syscall_count {
	u64 calls;
	u64 errors;
	u64 total_ns;
};

struct syscall_stats {
	u64 lost;
	/* Those of the lost calls that were never judged or counted: the task got no memory, */
	u64 no_storage;
	/* or the exit was not seen. */
	u64 unpaired;
	/* Calls that were under way at the end, and so never met the filter. */
	u64 unjudged;
	u64 failed_reads;
	/* Calls of 32-bit Arm programs, which are not traced */
	u64 foreign;
};
