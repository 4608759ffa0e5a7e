#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "checkpoint.h"

static sigjmp_buf escape;
static char *page;

FUNCTION static void send(int signal)
{
	raise(signal);
	checkpoint();
	NO_TAIL_CALL();
}

FUNCTION static void on_inner(int signal)
{
	checkpoint();
}

FUNCTION static void on_other(int signal)
{
	checkpoint();
	NO_TAIL_CALL();
}

FUNCTION static void on_outer(int signal)
{
	checkpoint();
	send(SIGUSR2);
	NO_TAIL_CALL();
}

FUNCTION static void on_fault(int signal)
{
	checkpoint();
	mprotect(page, 1, PROT_WRITE);
}

FUNCTION static void on_illegal(int signal)
{
	checkpoint();
	siglongjmp(escape, 1);
}

FUNCTION static void on_hangup(int signal)
{
	__builtin_trap();
}

/* It faults at its first instruction. */
FUNCTION static void store(char *to)
{
	*to = 1;
}

/* The kernel stacks one handler on the other before either has run. */
FUNCTION static void send_two_at_once(void)
{
	sigset_t both;

	sigemptyset(&both);
	sigaddset(&both, SIGURG);
	sigaddset(&both, SIGWINCH);
	sigprocmask(SIG_BLOCK, &both, NULL);
	raise(SIGURG);
	raise(SIGWINCH);
	sigprocmask(SIG_UNBLOCK, &both, NULL);
}

int main(void)
{
	static char other_stack[1 << 17];
	struct sigaction on_other_stack = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};

	sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL);
	sigaction(SIGSEGV, &on_other_stack, NULL);
	signal(SIGUSR1, on_outer);
	signal(SIGUSR2, on_inner);
	signal(SIGURG, on_inner);
	signal(SIGWINCH, on_other);
	signal(SIGILL, on_illegal);
	signal(SIGHUP, on_hangup);

	send(SIGUSR1);
	send(SIGCHLD);
	send_two_at_once();
	page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	store(page);
	checkpoint();
	if (!sigsetjmp(escape, 1))
		send(SIGHUP);
	send(SIGUSR2);
	return 0;
}
