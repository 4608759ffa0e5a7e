/* A timer's signal breaks into calls, returns and tail calls wherever it happens to. */
#include <signal.h>
#include <sys/time.h>

#include "checkpoint.h"

static volatile int ticks, is_armed;

FUNCTION static void on_timer(int signal)
{
	checkpoint();
	ticks++;
	is_armed = 0;
}

static int work(int depth);

FUNCTION static int pass_on(int depth)
{
	return work(depth - 1);
}

FUNCTION static int work(int depth)
{
	return depth ? pass_on(depth) ^ pass_on(depth) : 1;
}

int main(void)
{
	signal(SIGALRM, on_timer);
	while (ticks < 30) {
		is_armed = 1;
		setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL);
		while (is_armed)
			work(3);
	}
	return 0;
}
