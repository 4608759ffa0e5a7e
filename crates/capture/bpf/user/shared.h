/* What the programs tell user space about user stacks. */
#pragma once

#include "common/shared.h"

enum user_limit {
	/* Set in an origin that is a user stack. SINGLE_USE_NAME is set too if no map keeps it. */
	USER_ORIGIN = 1 << 29,
	MAX_USER_STACKS = 1 << 15,
	MAX_OBJECTS = 1 << 16,
	/* A user frame is an object's number above this many bits of offset into its file. */
	OBJECT_SHIFT = 40,
	PATH_BYTES = 1024,
	FILE_NAME_BYTES = 256,
};

/* The numbers of objects that are not files */
enum user_object {
	OBJECT_UNKNOWN,
	OBJECT_ANONYMOUS,
	OBJECT_VDSO,
	FIRST_FILE_OBJECT,
};

/* A file that is rebuilt in place is another object. */
struct file_identity {
	u64 inode;
	u64 bytes;
	s64 modified_seconds;
	u32 modified_nanoseconds;
	u32 device;
};

/* A file, and the first mapping of it that a stack ran through. */
struct object_record {
	u32 kind;
	u32 object;
	struct file_identity identity;
	u64 start;
	u64 end;
	u32 pid;
	u32 mount_namespace;
	/* The file's name and then those of its folders, each ended by a zero; then an empty one */
	u8 names[PATH_BYTES + FILE_NAME_BYTES];
};

/* Followed by the frames, innermost first. A return address is given as the byte before it. */
struct user_stack_header {
	u32 kind;
	u32 origin;
	/* The key of the stack starts here. */
	u32 frames;
	u16 cut;
	/* The innermost frame is an interrupted instruction, not a return address. */
	u16 exact;
};
