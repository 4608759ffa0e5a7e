/* The first call of a library's function goes through the dynamic linker, and the second not. */
#include <time.h>

#include "checkpoint.h"

FUNCTION static int compare(const void *left, const void *right)
{
	checkpoint();
	return *(const int *)left - *(const int *)right;
}

FUNCTION static void sort(int *numbers)
{
	qsort(numbers, 3, sizeof(*numbers), compare);
}

FUNCTION static void at_exit(void)
{
	checkpoint();
	NO_TAIL_CALL();
}

int main(void)
{
	int numbers[] = {3, 1, 2};
	struct timespec now;

	sort(numbers);
	sort(numbers);
	/* This runs in the vDSO. */
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	checkpoint();
	atexit(at_exit);
	return 0;
}
