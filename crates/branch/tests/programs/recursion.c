#include "checkpoint.h"

FUNCTION static int fibonacci(int n)
{
	if (n < 2) {
		checkpoint();
		return n;
	}
	return fibonacci(n - 1) + fibonacci(n - 2);
}

static int descend(int depth);

FUNCTION static int bounce(int depth)
{
	return descend(depth - 1) ^ depth;
}

FUNCTION static int descend(int depth)
{
	int result = depth ? bounce(depth) : 0;

	if (depth % 25 == 0)
		checkpoint();
	return result;
}

int main(void)
{
	CHECK(fibonacci(5) == 5);
	descend(100);
	checkpoint();
	return 0;
}
