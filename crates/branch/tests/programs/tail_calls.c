#include "checkpoint.h"

FUNCTION static int leaf(int n)
{
	checkpoint();
	return n;
}

FUNCTION static int second(int n)
{
	return leaf(n + 1);
}

static int (*volatile pointer)(int) = second;

FUNCTION static int first(int n)
{
	return pointer(n + 1);
}

static int is_odd(int n);

FUNCTION static int is_even(int n)
{
	return n ? is_odd(n - 1) : leaf(1);
}

FUNCTION static int is_odd(int n)
{
	return n ? is_even(n - 1) : leaf(0);
}

FUNCTION __attribute__((cold)) static void rarely(void)
{
	checkpoint();
	NO_TAIL_CALL();
}

/* It has a jump table, and a cold part that jumps back. */
FUNCTION static int choose(int n)
{
	switch (n) {
	case 0:
		return first(n);
	case 1:
		return leaf(n) * 3;
	case 2:
		rarely();
		break;
	case 3:
		n = second(n);
		break;
	case 4:
		return is_odd(n);
	}
	return leaf(n) + 7;
}

int main(void)
{
	CHECK(first(0) == 2);
	CHECK(is_even(100));
	for (int n = 0; n < 6; n++)
		choose(n);
	checkpoint();
	return 0;
}
