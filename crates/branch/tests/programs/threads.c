#include <pthread.h>
#include <signal.h>

#include "checkpoint.h"

static pthread_mutex_t printing = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_deep;

FUNCTION static void take_turn(int unused)
{
	pthread_mutex_lock(&printing);
	checkpoint();
	pthread_mutex_unlock(&printing);
}

FUNCTION static void descend(long depth)
{
	if (depth)
		descend(depth - 1);
	else
		pthread_barrier_wait(&all_deep);
	take_turn(0);
	NO_TAIL_CALL();
}

FUNCTION static void *worker(void *depth)
{
	descend((long)depth);
	raise(SIGUSR1);
	return NULL;
}

int main(void)
{
	pthread_t threads[3];

	signal(SIGUSR1, take_turn);
	pthread_barrier_init(&all_deep, NULL, 4);
	for (long i = 0; i < 3; i++)
		CHECK(pthread_create(&threads[i], NULL, worker, (void *)(i + 1)) == 0);
	descend(0);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	checkpoint();
	return 0;
}
