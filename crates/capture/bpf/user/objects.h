/* Numbers the files that user code is mapped from, and tells user space of each once. */
#pragma once

#include "common/scope.h"
#include "common/state.h"
#include "user/shared.h"
#include "user/types.h"

#define MAX_PATH_STEPS 64

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct file_identity);
	__type(value, u32);
} user_objects SEC(".maps");

struct path_walk {
	struct dentry *dentry;
	struct mount *mount;
	u64 used;
	struct object_record record;
};

static __always_inline void identify_file(struct file *file, struct file_identity *identity)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct inode___before_6_11 *older = (void *)inode;
	struct inode___before_6_7 *oldest = (void *)inode;

	identity->inode = BPF_CORE_READ(inode, i_ino);
	identity->bytes = BPF_CORE_READ(inode, i_size);
	identity->device = BPF_CORE_READ(inode, i_sb, s_dev);
	if (bpf_core_field_exists(inode->i_mtime_sec)) {
		identity->modified_seconds = BPF_CORE_READ(inode, i_mtime_sec);
		identity->modified_nanoseconds = BPF_CORE_READ(inode, i_mtime_nsec);
	} else if (bpf_core_field_exists(older->__i_mtime)) {
		identity->modified_seconds = BPF_CORE_READ(older, __i_mtime.tv_sec);
		identity->modified_nanoseconds = BPF_CORE_READ(older, __i_mtime.tv_nsec);
	} else {
		identity->modified_seconds = BPF_CORE_READ(oldest, i_mtime.tv_sec);
		identity->modified_nanoseconds = BPF_CORE_READ(oldest, i_mtime.tv_nsec);
	}
}

/*
 * From 6.7, a file mapped through an overlay has its layer's path, and the visible one follows it
 * in memory. The flag that says so has changed its value, so the path itself is the evidence.
 */
static __always_inline struct path *visible_path(struct file *file)
{
	struct backing_file *backing = (void *)file;

	if (bpf_core_field_exists(backing->user_path) &&
	    BPF_CORE_READ(backing, user_path.dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC)
		return __builtin_preserve_access_index(&backing->user_path);
	return __builtin_preserve_access_index(&file->f_path);
}

/* One step towards the root of the mount namespace. */
static long kflame_climb(u32 step, struct path_walk **context)
{
	struct path_walk *path = *context;
	struct dentry *dentry = path->dentry;
	struct mount *mount = path->mount;
	u64 used = path->used;
	long length;

	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		path->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		path->mount = BPF_CORE_READ(mount, mnt_parent);
		return path->mount == mount;
	}
	barrier_var(used);
	if (used >= PATH_BYTES)
		return 1;
	length = bpf_probe_read_kernel_str(path->record.names + used, FILE_NAME_BYTES,
					   BPF_CORE_READ(dentry, d_name.name));
	if (length <= 0)
		return 1;
	path->used = used + length;
	path->dentry = BPF_CORE_READ(dentry, d_parent);
	return path->dentry == dentry;
}

/* The file's number, or a negative error if the ring is full. The record has the mapping's ends. */
static __always_inline int number_object(struct file *file, struct path_walk *path)
{
	struct object_record *record = &path->record, *sent;
	struct task_struct___user *task;
	struct path *visible;
	u32 *known;
	u64 used;

	identify_file(file, &record->identity);
	known = bpf_map_lookup_elem(&user_objects, &record->identity);
	if (known)
		return *known;
	if (READ_ONCE(serials.next_object) >= MAX_OBJECTS)
		return OBJECT_UNKNOWN;

	visible = visible_path(file);
	path->dentry = BPF_CORE_READ(visible, dentry);
	path->mount =
		(void *)BPF_CORE_READ(visible, mnt) - bpf_core_field_offset(struct mount, mnt);
	path->used = 0;
	bpf_loop(MAX_PATH_STEPS, kflame_climb, &path, 0);
	used = path->used;
	barrier_var(used);
	if (used < sizeof(record->names))
		record->names[used] = 0;
	task = current_user_task();
	record->kind = RECORD_OBJECT;
	record->pid = visible_tgid();
	record->mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
	sent = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (!sent)
		return -1;
	record->object = FIRST_FILE_OBJECT + __sync_fetch_and_add(&serials.next_object, 1);
	bpf_probe_read_kernel(sent, sizeof(*record), record);
	/* At once, since the surest way to the file is through the living process. */
	bpf_ringbuf_submit(sent, BPF_RB_FORCE_WAKEUP);
	bpf_map_update_elem(&user_objects, &record->identity, &record->object, BPF_NOEXIST);
	return record->object;
}
