/* The `syscalls` events, made from the iterators of sys_enter and sys_exit. Part of hooks.h. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___events {
	struct thread_info thread_info;
};

#pragma clang attribute pop

/* As the events' format files describe it. An exit has its result in the first word. */
struct syscall_event {
	u64 hidden;
	u64 number;
	u64 words[6];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 2 * SYSCALL_NUMBERS);
	__type(key, u32);
	__type(value, struct syscall_hook);
} syscall_hooks SEC(".maps");

static __always_inline int on_syscall(struct pt_regs *regs, u32 cookie, bool at_exit)
{
	struct task_struct___events *task = (void *)bpf_get_current_task_btf();
	struct pt_regs *user = (void *)bpf_task_pt_regs((void *)task);
	u64 arguments[] = {ARGUMENTS(regs)};
	struct syscall_event event = {0, (u32)(at_exit ? SYSCALL_NUMBER(user) : arguments[2])};
	u32 index = event.number + at_exit * SYSCALL_NUMBERS;
	struct syscall_hook *entry = bpf_map_lookup_elem(&syscall_hooks, &index);

	/* The kernel's own events leave out 32-bit calls too. */
	if (event.number >= SYSCALL_NUMBERS || !entry || entry->server != cookie + 1 ||
	    IN_32_BIT_CALL(task))
		return 0;
	if (at_exit)
		event.words[0] = arguments[2];
	else
		read_syscall_arguments(user, false, event.words);
	admit(regs, HOOK_ITERATOR, entry->hook, generated_filter(&event), &event);
	return 0;
}

SEC("kprobe")
int kflame_sysenter(struct pt_regs *regs, u32 cookie)
{
	return on_syscall(regs, cookie, false);
}

SEC("kprobe")
int kflame_sysexit(struct pt_regs *regs, u32 cookie)
{
	return on_syscall(regs, cookie, true);
}
