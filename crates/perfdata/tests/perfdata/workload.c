// Spends time in threads, a child and a second program, in user space and in the kernel.
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void work_spin(void)
{
	for (volatile int i = 0; i < 20000; i++)
		;
}

static void work_read(void)
{
	char buffer[16384];
	int file = open("/dev/urandom", O_RDONLY);

	if (read(file, buffer, sizeof(buffer)) < 0)
		_exit(1);
	close(file);
}

static void work_descend(int depth)
{
	struct timespec now;

	if (depth > 0) {
		work_descend(depth - 1);
		return;
	}
	work_spin();
	for (int i = 0; i < 100; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	work_read();
}

static void *work_loop(void *name)
{
	if (name)
		prctl(PR_SET_NAME, name);
	for (int i = 0; i < 400; i++)
		work_descend(i % 5);
	return NULL;
}

int main(int count, char **words)
{
	pthread_t thread;

	if (count == 1 && fork() == 0) {
		work_loop("child");
		execl(words[0], words[0], "again", NULL);
	}
	pthread_create(&thread, NULL, work_loop, "a thread");
	work_loop(NULL);
	pthread_join(thread, NULL);
	wait(NULL);
	return 0;
}
