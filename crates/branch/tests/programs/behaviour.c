/* Does what a tracer could disturb. A check that fails exits with its line number. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "checkpoint.h"

static char *self;
static volatile int caught;
static int ends[2];

static void count(int signal)
{
	caught++;
}

static void feed(int signal)
{
	CHECK(write(ends[1], "x", 1) == 1);
}

static void *exec_self(void *mode)
{
	execl(self, self, mode, NULL);
	_exit(1);
}

static void expect_exit(pid_t child, int code)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == W_EXITCODE(code, 0));
}

static void children(void)
{
	pthread_t thread;
	pid_t child = fork();

	if (!child)
		_exit(3);
	expect_exit(child, 3);
	child = vfork();
	if (!child)
		exec_self("checkpoint");
	expect_exit(child, 0);
	pthread_create(&thread, NULL, exec_self, "checkpoint");
	pause();
}

static void traps(void)
{
	sigset_t all, none, now;
	unsigned long flags;

	signal(SIGTRAP, count);
	signal(SIGUSR1, count);
	__asm__ volatile("int3");
	raise(SIGTRAP);
	CHECK(caught == 2);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &none);
	raise(SIGTRAP);
	sigprocmask(SIG_SETMASK, NULL, &now);
	CHECK(caught == 2 && sigismember(&now, SIGTRAP));
	sigsuspend(&none);
	raise(SIGUSR1);
	sigsuspend(&none);
	sigprocmask(SIG_SETMASK, &none, &now);
	CHECK(caught == 4 && sigismember(&now, SIGUSR1));
	__asm__ volatile("int3");
	CHECK(caught == 5);
	__asm__ volatile("pushf; mov (%%rsp), %0; popf" : "=r"(flags));
	CHECK(!(flags & 0x100));
}

static void restarts(void)
{
	char byte;

	CHECK(pipe(ends) == 0);
	signal(SIGALRM, feed);
	ualarm(30000, 0);
	CHECK(read(ends[0], &byte, 1) == 1);
	/* Only a traced task is woken by a signal that it ignores. */
	signal(SIGALRM, SIG_IGN);
	ualarm(30000, 0);
	CHECK(poll(NULL, 0, 60) == 0);
}

/* Signals break into a `rep` that would take hours a round at a time. */
static void long_fill(void)
{
	static char bytes[1 << 24];

	signal(SIGALRM, count);
	for (int value = 1; value < 9; value++) {
		char *to = bytes;
		long size = sizeof(bytes);

		ualarm(500, 0);
		__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(value) : "memory");
		CHECK(bytes[sizeof(bytes) - 1] == value);
	}
}

static void job_control(void)
{
	int status;
	pid_t child;

	CHECK(pipe(ends) == 0);
	child = fork();
	if (!child) {
		raise(SIGSTOP);
		feed(0);
		_exit(4);
	}
	CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, 50) == 0);
	kill(child, SIGCONT);
	expect_exit(child, 4);
}

/* Each child outlives the stepping, in another state, and then prints a letter. */
static void survivors(void)
{
	pid_t parent = getpid(), stopped;
	sigset_t all, now;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (!(stopped = fork())) {
		raise(SIGSTOP);
		_exit(write(1, "c", 1));
	}
	CHECK(waitpid(stopped, NULL, WUNTRACED) == stopped);
	if (!fork()) {
		while (getppid() == parent)
			for (caught = 0; caught < 1000;)
				caught++;
		sigprocmask(SIG_SETMASK, NULL, &now);
		_exit(write(1, sigismember(&now, SIGTRAP) ? "a" : "?", 1));
	}
	if (!fork()) {
		CHECK(poll(NULL, 0, 300) == 0);
		kill(stopped, SIGCONT);
		_exit(write(1, "b", 1));
	}
	poll(NULL, 0, 30);
}

static void *spin(void *unused)
{
	CHECK(write(1, "x", 1) == 1);
	while (!caught)
		;
	_exit(5);
}

static void until_terminated(int spins)
{
	pthread_t thread;

	signal(SIGTERM, count);
	if (spins)
		pthread_create(&thread, NULL, spin, NULL);
	else
		CHECK(write(1, "x", 1) == 1);
	while (!caught)
		sleep(1);
	_exit(5);
}

#define MODE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv)
{
	self = argv[0];
	MODE("checkpoint") checkpoint();
	MODE("children") children();
	MODE("traps") traps();
	MODE("restarts") restarts();
	MODE("job-control") job_control();
	MODE("survivors") survivors();
	MODE("spin") until_terminated(1);
	MODE("sleep") until_terminated(0);
	MODE("long-fill") long_fill();
	MODE("killed") raise(SIGKILL);
	return 0;
}
