// Runs a BPF program that looks up a hash map, while QEMU logs each instruction.
//
// With a folder as its argument it loads the program, and has perf record the rest into that
// folder.

#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/io.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum {
	PROGRAM_FD = 100,
	PANIC_PORT = 0x505,
	REPEATS = 200
};

static long check(long result, const char *what)
{
	if (result < 0)
		err(1, "cannot %s", what);
	return result;
}

static int bpf(int command, union bpf_attr *attr)
{
	return check(syscall(SYS_bpf, command, attr, sizeof(*attr)), "call bpf");
}

static void load(void)
{
	static union bpf_attr table = {
		.map_type = BPF_MAP_TYPE_HASH, .key_size = 4, .value_size = 4, .max_entries = 8};
	int map = bpf(BPF_MAP_CREATE, &table);
	struct bpf_insn code[] = {
		{BPF_ST | BPF_MEM | BPF_W, .dst_reg = 10, .off = -4, .imm = 7},
		{BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = 2, .src_reg = 10},
		{BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = 2, .imm = -4},
		{BPF_LD | BPF_DW | BPF_IMM, .dst_reg = 1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
		{0},
		{BPF_JMP | BPF_CALL, .imm = BPF_FUNC_map_lookup_elem},
		{BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = 0, .imm = 0},
		{BPF_JMP | BPF_EXIT},
	};
	static union bpf_attr program = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
					 .prog_name = "look_up"};

	program.insns = (uintptr_t)code;
	program.insn_cnt = sizeof(code) / sizeof(*code);
	program.license = (uintptr_t) "Dual MIT/GPL";
	check(dup2(bpf(BPF_PROG_LOAD, &program), PROGRAM_FD), "keep the program");
}

static void run(int repeats)
{
	static char packet[64];
	static union bpf_attr attr;

	attr.test.prog_fd = PROGRAM_FD;
	attr.test.data_in = (uintptr_t)packet;
	attr.test.data_size_in = sizeof(packet);
	attr.test.repeat = repeats;
	bpf(BPF_PROG_TEST_RUN, &attr);
}

// Sends a byte to a child and waits for its answer, which takes two context switches.
static void talk(int to, int from)
{
	char byte = 0;

	check(write(to, &byte, 1), "write");
	check(read(from, &byte, 1), "read");
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		load();
		execlp("perf", "perf", "record", "--kcore", "--all-cpus", "--switch-events",
		       "--quiet", "--event=dummy", "--synth=no", "--no-buildid",
		       "--no-buildid-cache", "-o", argv[1], "--", argv[0], NULL);
		err(1, "cannot run perf");
	}

	int ask[2], answer[2];
	char byte;

	check(pipe(ask) | pipe(answer), "make pipes");
	if (check(fork(), "fork") == 0) {
		close(ask[1]);
		prctl(PR_SET_NAME, "echo");
		while (read(ask[0], &byte, 1) == 1)
			check(write(answer[1], &byte, 1), "write");
		return 0;
	}
	int timer = check(timerfd_create(CLOCK_MONOTONIC, 0), "make a timer");
	struct itimerspec during_run = {.it_value.tv_nsec = 25000};
	struct timespec nap = {.tv_nsec = 100000};

	check(ioperm(PANIC_PORT, 1, 1), "reach the pvpanic device");
	run(1);
	talk(ask[1], answer[0]);

	// Each write to the port pauses the guest, and xtask switches the log on or off. Each new
	// name marks the same moment in the log and in perf's recording.
	outb(1, PANIC_PORT);
	prctl(PR_SET_NAME, "logged");
	check(timerfd_settime(timer, 0, &during_run, NULL), "set the timer");
	run(REPEATS);
	talk(ask[1], answer[0]);
	nanosleep(&nap, NULL);
	run(1);
	prctl(PR_SET_NAME, "done");
	outb(1, PANIC_PORT);
	return 0;
}
