/* --user: turns the current task's user stack into files and offsets, and gives it a number. */
#pragma once

#include "stack/unwind.h"
#include "user/mappings.h"
#include "user/objects.h"

#define BPF_F_USER_STACK 256

/* The key is cut to size at load time. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(u32));
} user_stacks SEC(".maps");

struct user_walk {
	struct user_stack_header header;
	/* Addresses at first */
	u64 frame[FRAME_SLOTS];
	struct mm_struct *mm;
	/* The last frame's mapping, and the frame that its first byte would be */
	u64 start;
	u64 end;
	u64 first_frame;
	u32 index;
	bool ended;
	bool failed;
	struct tree_search search;
	struct path_walk path;
};

/* Each belongs to whoever has claimed the walk of the same index. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct user_walk);
} user_walks SEC(".maps");

static __always_inline struct user_walk *user_walk_at(u32 index)
{
	return settings.user_depth ? bpf_map_lookup_elem(&user_walks, &index) : NULL;
}

/* Moves the walk to the executable mapping that holds the address, if there is one. */
__noinline int kflame_enter_mapping(u32 index, u64 address)
{
	struct user_walk *walk = user_walk_at(index);
	struct vm_area_struct *vma;
	struct mm_struct *mm;
	struct file *file;
	u64 offset = 0;
	int object;

	if (!walk)
		return false;
	mm = walk->mm;
	vma = find_code(mm, address, &walk->search);
	if (!vma)
		return false;
	walk->start = walk->path.record.start = BPF_CORE_READ(vma, vm_start);
	walk->end = walk->path.record.end = BPF_CORE_READ(vma, vm_end);
	file = BPF_CORE_READ(vma, vm_file);
	if (file) {
		object = number_object(file, &walk->path);
		offset = BPF_CORE_READ(vma, vm_pgoff) << PAGE_SHIFT;
	} else {
		object = walk->start == (u64)BPF_CORE_READ(mm, context.vdso) ? OBJECT_VDSO
									     : OBJECT_ANONYMOUS;
	}
	if (object < 0)
		walk->failed = true;
	walk->first_frame = ((u64)object << OBJECT_SHIFT) + offset;
	return object >= 0 && !((offset + walk->end - walk->start) >> OBJECT_SHIFT);
}

/* A chain of frame pointers that has left the code has gone astray, so the stack ends there. */
static long kflame_place_frame(u32 number, struct user_walk **context)
{
	struct user_walk *walk = *context;
	u64 *frame = &walk->frame[number % FRAME_SLOTS];
	u64 address = *frame;

	*frame = OBJECT_UNKNOWN;
	if (!address)
		walk->ended = true;
	if (walk->ended)
		return 0;
	walk->header.frames = number + 1;
	if (number || !walk->header.exact)
		address--;
	if ((address < walk->start || address >= walk->end) &&
	    !kflame_enter_mapping(walk->index, address))
		walk->ended = true;
	else if (walk->first_frame >> OBJECT_SHIFT < FIRST_FILE_OBJECT)
		*frame = walk->first_frame >> OBJECT_SHIFT << OBJECT_SHIFT;
	else
		*frame = walk->first_frame + (address - walk->start);
	return 0;
}

/* Published before any map has it, so it precedes every record that refers to it. */
static __always_inline u32 number_user_stack(struct user_walk *walk)
{
	struct user_stack_header *header = &walk->header;
	u32 *known = bpf_map_lookup_elem(&user_stacks, &header->frames);
	u64 bytes = sizeof(*header) + header->frames % FRAME_SLOTS * sizeof(u64);
	u64 serial;

	if (known)
		return *known;
	/* Or a ring that stays full would use up the numbers. */
	if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) + sizeof(u64) + bytes >=
	    bpf_ringbuf_query(&records, BPF_RB_RING_SIZE))
		return USER_STACK_LOST;
	serial = __sync_fetch_and_add(&serials.next_user_stack, 1);
	header->kind = RECORD_USER_STACK;
	header->origin = USER_ORIGIN | serial % USER_ORIGIN;
	if (serial >= MAX_USER_STACKS)
		header->origin |= SINGLE_USE_NAME;
	if (bpf_ringbuf_output(&records, header, bytes, wakeup_flags()))
		return USER_STACK_LOST;
	if (serial < MAX_USER_STACKS)
		bpf_map_update_elem(&user_stacks, &header->frames, &header->origin, BPF_NOEXIST);
	return header->origin;
}

/* The origin for the addresses in a walk. Global, so it is verified once. */
__noinline u32 kflame_user_stack(u32 index, u32 frames)
{
	struct user_walk *walk = user_walk_at(index);
	struct task_struct___user *task;
	struct mm_struct *mm;
	struct pt_regs *regs;

	if (!walk)
		return 0;
	task = current_user_task();
	walk->mm = mm = BPF_CORE_READ(task, mm);
	/* Halfway through an exec, the registers are the old program's and the memory the new's. */
	if (!BPF_CORE_READ(mm, start_code))
		return 0;
	regs = (void *)task_stack_top();
	walk->header.exact = user_address_is_exact(regs);
	walk->header.frames = 0;
	walk->index = index;
	walk->start = walk->end = 0;
	walk->ended = walk->failed = false;
	bpf_loop(frames < settings.user_depth ? frames : settings.user_depth, kflame_place_frame,
		 &walk, 0);
	walk->header.cut = !walk->ended &&
			   (frames > settings.user_depth || frames >= settings.kernel_max_frames);
	if (walk->failed)
		return USER_STACK_LOST;
	return walk->header.frames ? number_user_stack(walk) : 0;
}

/*
 * 0 if the task has no user stack. `mark` is as for kflame_claim, or 0 if the caller holds a walk,
 * and so is guarded already. Inlined, since the calls beneath it leave no stack to spare on 6.1.
 */
static __always_inline u32 user_origin(void *ctx, u64 mark)
{
	/* One frame past the depth tells a cut stack from a whole one. */
	u64 limit = settings.user_depth < MAX_FRAMES ? settings.user_depth + 1 : MAX_FRAMES;
	int index = kflame_claim(mark);
	struct user_walk *user = user_walk_at(index);
	struct walk *walk = walk_at(index);
	struct task_struct___user *task = current_user_task();
	u32 origin = USER_STACK_LOST;
	long bytes;

	if (!walk)
		return origin;
	if (user) {
		/* This zeroes the frames that it does not fill. */
		bytes = get_stack(ctx, user->frame, limit * sizeof(u64), BPF_F_USER_STACK);
		if (bytes > 0)
			origin = kflame_user_stack(index, (u64)bytes / sizeof(u64));
		else if (!bytes || !BPF_CORE_READ(task, mm))
			origin = 0;
	}
	release_walk(walk);
	return origin;
}
