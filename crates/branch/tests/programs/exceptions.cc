#include "checkpoint.h"

struct Guard {
	FUNCTION ~Guard()
	{
		checkpoint();
		NO_TAIL_CALL();
	}
};

FUNCTION static void thrower(bool throws)
{
	checkpoint();
	if (throws)
		throw 1;
}

FUNCTION static void plain()
{
	thrower(true);
	NO_TAIL_CALL();
}

FUNCTION static void guarded(int depth)
{
	Guard guard;

	depth ? guarded(depth - 1) : plain();
}

FUNCTION static void rethrower()
{
	try {
		guarded(1);
	} catch (int) {
		checkpoint();
		throw;
	}
}

/* Only the outermost of its frames catches. */
FUNCTION static void catcher(int depth)
{
	if (depth == 2) {
		try {
			catcher(depth - 1);
		} catch (int) {
			checkpoint();
		}
	} else {
		depth ? catcher(depth - 1) : thrower(true);
	}
	NO_TAIL_CALL();
}

int main()
{
	try {
		rethrower();
	} catch (int) {
		checkpoint();
	}
	catcher(2);
	checkpoint();
	return 0;
}
