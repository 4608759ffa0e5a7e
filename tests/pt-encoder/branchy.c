// Classifies numbers by their bits, with many conditional branches and few calls, in rounds that
// each make one system call.

#include <unistd.h>

enum {
	COUNT = 24,
	BITS = 28,
	ROUNDS = 3
};

static unsigned state = 1;
// Volatile, so that the branches stay branches.
static volatile unsigned ones, pairs, gaps;

static void classify(unsigned number)
{
	for (int i = 0; i < BITS; i++, number >>= 1) {
		if (number & 1)
			ones++;
		else if (number & 2)
			gaps++;
		if ((number & 12) == 12)
			pairs++;
	}
}

static unsigned one_round(void)
{
	for (int i = 0; i < COUNT; i++) {
		state = state * 1103515245 + 12345;
		classify(state);
	}
	return getppid();
}

int main(void)
{
	for (int i = 0; i < ROUNDS; i++)
		state += one_round();
	_exit(0);
}
