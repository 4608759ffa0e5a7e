/* What the programs that follow errors and user space exchange. */
#pragma once

#include "common/shared.h"

enum errors_limit {
	MAX_WATCHED_DEPTH = 64,
	MAX_FAILED_CALLS = 256,
	MAX_BRANCHES = 128,
	/* A branch is the number of its hook, above so many of the processor's flags. */
	BRANCH_FLAG_BITS = 12,
};

/* Which results are failures */
enum result_type {
	RESULT_INT,
	RESULT_LONG,
	/* NULL is one too. */
	RESULT_POINTER,
	/* Whatever would be one in any of those */
	RESULT_UNKNOWN,
};

enum root_kind {
	ROOT_NONE,
	/* Its failures are reported, unless it is beneath another root. */
	ROOT_OUTERMOST,
	/* A handler of netlink requests, whose error goes into a reply while the system call
	 * succeeds */
	ROOT_NETLINK,
};

/* Addresses of code are given by their low halves. */
struct watched_function {
	u32 start;
	u32 bytes;
	u16 result_type;
	u16 root_kind;
};

enum failed_call_flag {
	/* Its caller has jumped to it. */
	CALL_IS_TAIL = 1,
	/* Calls beneath it were not seen, or found no room. */
	CALL_IS_CUT = 2,
};

struct failed_call {
	u32 hook;
	/* Its return address */
	u32 site;
	/* That of the last hooked call which it made itself, or 0 */
	u32 last_site;
	s16 result;
	u8 depth;
	u8 flags;
};

/* Followed by failed calls, each after those beneath it. The last is the root. */
struct failure_header {
	u32 kind;
	/* The calls before this one are not beneath the root. */
	u32 first_call;
	/* How many branches the root has passed. The last of them are kept, as a ring. */
	u32 branches;
	u32 unused;
	u32 branch[MAX_BRANCHES];
};
