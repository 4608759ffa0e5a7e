/*
 * Copies what a call's pointers hold. Each function returns 1 if it could not read something.
 * They are global so that the verifier checks each once.
 */
#pragma once

#include "syscalls/task.h"

#define MAX_STRINGS 100
/* An array of strings stops here, which leaves room for a path that is read late. */
#define LAST_STRING_START 2900
#define MAX_IOVECS 8
#define MAX_ADDRESS_BYTES 128

enum source {
	USER_BYTES,
	USER_STRING,
	KERNEL_BYTES,
	KERNEL_STRING,
};

static __always_inline u64 at_most(u64 value, u64 limit)
{
	return value < limit ? value : limit;
}

static __always_inline u32 word_bytes(struct call *call)
{
	return call->record.slot < SYSCALL_SLOTS ? 8 : 4;
}

static __always_inline int append(struct call *call, u32 argument, u32 part, u64 address, u64 bytes,
				  enum source source)
{
	u64 start = call->used;
	struct blob_header *header;
	long result;

	barrier_var(start);
	barrier_var(bytes);
	if (start > LAST_BLOB_START || bytes > MAX_BLOB_BYTES)
		return 0;
	header = (void *)&call->memory[start];
	if (source == USER_BYTES)
		result = bpf_probe_read_user(header + 1, bytes, (void *)address) ?: bytes;
	else if (source == KERNEL_BYTES)
		result = bpf_probe_read_kernel(header + 1, bytes, (void *)address) ?: bytes;
	else if (source == USER_STRING)
		result = bpf_probe_read_user_str(header + 1, bytes, (void *)address);
	else
		result = bpf_probe_read_kernel_str(header + 1, bytes, (void *)address);
	if (result < 0)
		return 1;
	*header = (struct blob_header){argument, part, result};
	call->used = start + sizeof(*header) + result;
	return 0;
}

__noinline int kflame_copy_bytes(struct call *call, u32 argument, u32 part, u64 address, u64 bytes)
{
	return call && append(call, argument, part, address, bytes, USER_BYTES);
}

/* One byte more than the limit shows that the string was cut, and then comes a NUL. */
__noinline int kflame_copy_string(struct call *call, u32 argument, u32 part, u64 address, u64 limit)
{
	return call && append(call, argument, part, address, limit + 2, USER_STRING);
}

static __always_inline int read_word(struct call *call, u64 address, u32 index, u64 *word)
{
	*word = 0;
	if (word_bytes(call) == 4)
		return bpf_probe_read_user(word, 4, (u32 *)address + index) != 0;
	return bpf_probe_read_user(word, 8, (u64 *)address + index) != 0;
}

/* Returns 2 more if the array ends here. */
__noinline int kflame_copy_item(struct call *call, u32 argument, u64 array, u32 index, u64 limit)
{
	u64 address;

	if (!call || call->used > LAST_STRING_START)
		return 2;
	if (read_word(call, array, index, &address))
		return 3;
	if (!address) {
		kflame_copy_bytes(call, argument, PART_ITEM + index, array, 0);
		return 2;
	}
	if (!kflame_copy_string(call, argument, PART_ITEM + index, address, limit))
		return 0;
	append(call, argument, PART_ITEM_ADDRESS + index, (u64)&address, 8, KERNEL_BYTES);
	return 1;
}

__noinline int kflame_copy_strings(struct call *call, u32 argument, u64 array, u64 limit)
{
	int status = 0;

	for (u32 index = 0; index < MAX_STRINGS && status < 2; index++)
		status |= kflame_copy_item(call, argument, array, index, limit);
	return status & 1;
}

__noinline int kflame_copy_iovec(struct call *call, u32 argument, u64 array, u32 index, u64 limit)
{
	u64 base, length;

	if (!call || read_word(call, array, 2 * index, &base) ||
	    read_word(call, array, 2 * index + 1, &length))
		return 1;
	return length &&
	       kflame_copy_bytes(call, argument, PART_ITEM + index, base, at_most(length, limit));
}

__noinline int kflame_copy_vector(struct call *call, u32 argument, u64 array, u64 count, u64 limit)
{
	int missing = 0;

	count = at_most(count, MAX_IOVECS);
	if (!call ||
	    kflame_copy_bytes(call, argument, PART_WHOLE, array, count * 2 * word_bytes(call)))
		return 1;
	for (u32 index = 0; index < MAX_IOVECS && index < count; index++)
		missing |= kflame_copy_iovec(call, argument, array, index, limit);
	return missing;
}

/* A msghdr is seven words: the name, its length, the iovecs and their number come first. */
__noinline int kflame_copy_message(struct call *call, u32 argument, u64 header, u64 limit)
{
	u64 name, length, array, count;
	int missing = 0;

	if (!call ||
	    kflame_copy_bytes(call, argument, PART_MESSAGE_HEADER, header, 7 * word_bytes(call)))
		return 1;
	if (read_word(call, header, 0, &name) || read_word(call, header, 1, &length) ||
	    read_word(call, header, 2, &array) || read_word(call, header, 3, &count))
		return 1;
	length = at_most((u32)length, MAX_ADDRESS_BYTES);
	if (name)
		missing = kflame_copy_bytes(call, argument, PART_MESSAGE_NAME, name, length);
	return missing | kflame_copy_vector(call, argument, array, count, limit);
}

__noinline int kflame_copy_argument(struct call *call, u32 shape, u64 argument, u64 limit)
{
	u64 *args, address, size;
	u32 length;

	if (!call || argument > 5)
		return 0;
	args = call->record.args + argument;
	address = args[0];
	size = args[1];
	if (!address)
		return 0;
	switch (shape) {
	case COPY_STRING:
		return kflame_copy_string(call, argument, PART_WHOLE, address, limit);
	case COPY_STRINGS:
		return kflame_copy_strings(call, argument, address, limit);
	case COPY_VECTOR:
		return kflame_copy_vector(call, argument, address, size, limit);
	case COPY_MESSAGE:
		return kflame_copy_message(call, argument, address, limit);
	case COPY_FIXED:
		size = limit;
		break;
	case COPY_SIZED:
		/* Some lengths are ints, whose registers hold anything above. */
		size = (u32)size;
		break;
	case COPY_SIZED_BY_RESULT:
		size = at_most(size, call->record.result);
		break;
	case COPY_SIZED_BY_POINTER:
		if (bpf_probe_read_user(&length, sizeof(length), (void *)size))
			return 1;
		size = length;
		break;
	}
	return append(call, argument, PART_WHOLE, address, at_most(size, limit), USER_BYTES);
}

/* Makes the copies whose bits are set in `wanted`, and returns the bits of those that failed. */
static __always_inline u32 copy_memory(struct call *call, struct syscall_rule *rule, u32 wanted)
{
	u32 missing = 0;

#pragma unroll
	for (u32 index = 0; index < MAX_COPIES; index++) {
		struct memory_copy *copy = &rule->copies[index];

		if (wanted & 1 << index &&
		    kflame_copy_argument(call, copy->shape, copy->argument, copy->bytes))
			missing |= 1 << index;
	}
	return missing;
}
