/* The call that a task is in, and who the task is. */
#pragma once

#include "common/arch.h"
#include "common/scope.h"
#include "syscalls/shared.h"

/* From linux/bpf.h. */
#define TASK_STORAGE_MAP 29
#define CREATE_STORAGE 1

/* A blob may start up to here, and be this long. A task's storage then fits in 8 KiB. */
#define LAST_BLOB_START 3400
#define MAX_BLOB_BYTES 4100

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct___calls {
	unsigned long arg_start;
	unsigned long arg_end;
};

struct task_struct___calls {
	struct thread_info thread_info;
	int pid;
	char comm[16];
	u64 self_exec_id;
	struct pid *thread_pid;
	struct mm_struct___calls *mm;
	struct task_struct___calls *group_leader;
	struct task_struct___calls *real_parent;
};

#pragma clang attribute pop

enum role {
	ROLE_TRACED,
	ROLE_KFLAME,
	/* COMMAND's process, while it still runs kflame's code. */
	ROLE_LAUNCHER,
};

struct blob_header {
	u8 argument;
	u8 part;
	u16 bytes;
};

struct call {
	/* An exec can change a task's ids and its role, which hold while these two do. */
	u64 known_exec_id;
	u32 known_tid;
	u32 role;
	u32 under_way;
	u32 used;
	/* Each has a bit for each copy: those that found a page missing, and those yet to come. */
	u32 missing;
	u32 at_exit;
	/* For an exec, the filter's verdict at entry, plus 1; else 0 */
	u64 early_verdict;
	struct syscall_record record;
	u8 memory[LAST_BLOB_START + sizeof(struct blob_header) + MAX_BLOB_BYTES];
};

/* It lives and dies with the task, so no table can fill up. */
struct {
	__uint(type, TASK_STORAGE_MAP);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct call);
} calls SEC(".maps");

static __always_inline struct task_struct___calls *current_task(void)
{
	return (struct task_struct___calls *)bpf_get_current_task_btf();
}

static __always_inline struct call *call_of(struct task_struct___calls *task, u64 flags)
{
	return bpf_task_storage_get(&calls, (void *)task, 0, flags);
}

static __always_inline u32 process_id(struct task_struct___calls *task)
{
	return kflame_number_in_namespace((u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline void identify(struct task_struct___calls *task, struct call *call)
{
	struct task_struct___calls *parent;

	if (likely(call->known_tid == task->pid && call->known_exec_id == task->self_exec_id))
		return;
	call->known_tid = task->pid;
	call->known_exec_id = task->self_exec_id;
	call->record.pid = process_id(task);
	call->record.tid = kflame_number_in_namespace((u64)BPF_CORE_READ(task, thread_pid));
	parent = task->real_parent;
	if (call->record.pid == scope.own_pid)
		call->role = ROLE_KFLAME;
	else if (parent->self_exec_id == call->known_exec_id && process_id(parent) == scope.own_pid)
		call->role = ROLE_LAUNCHER;
	else
		call->role = ROLE_TRACED;
}
