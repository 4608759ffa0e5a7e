/* Somebody else's BPF programs, for `kflame bpf` to look at. */
#define SEC(name) __attribute__((section(name), used))

static long (*get_prandom_u32)(void) = (void *)7;

static __attribute__((noinline)) unsigned draw_many(unsigned sum)
{
	for (int i = 0; i < 1000; i++)
		sum += get_prandom_u32();
	return sum;
}

SEC("socket")
int a_filter_with_a_long_name(unsigned *packet_length)
{
	return draw_many(*packet_length) & 1;
}

/* These two share a tag. */
SEC("xdp")
int twin_one(void *context)
{
	return 2;
}

SEC("xdp")
int twin_two(void *context)
{
	return 2;
}

SEC("cgroup_skb/ingress")
int doorman(void *context)
{
	return 1;
}

/* No BPF program can sample this kind. */
SEC("tracepoint/syscalls/sys_enter_getppid")
int on_getppid(void *context)
{
	return draw_many(0) & 1;
}

SEC("raw_tracepoint/sched_process_exec")
int on_exec(void *context)
{
	return 0;
}

SEC("fentry/ksys_sync")
int on_sync(void *context)
{
	return get_prandom_u32() & 0;
}

char licence[] SEC("license") = "Dual MIT/GPL";
