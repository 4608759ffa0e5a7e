#include <setjmp.h>

#include "checkpoint.h"

static jmp_buf outer, inner, levels[4];

FUNCTION static void dive(int depth, jmp_buf target)
{
	if (depth < 0)
		return;
	if (depth == 0) {
		checkpoint();
		longjmp(target, 1);
	}
	dive(depth - 1, target);
	NO_TAIL_CALL();
}

/*
 * Every level lands at the same address, and a trace has no stack pointer to tell them apart. So
 * the chain is known only if the innermost is meant, or once they have all returned.
 */
FUNCTION static void nest(int level, int target)
{
	if (level > 3)
		return;
	if (setjmp(levels[level])) {
		if (level == 3)
			checkpoint();
	} else if (level < 3) {
		nest(level + 1, target);
	} else {
		dive(1, levels[target]);
	}
	NO_TAIL_CALL();
}

/* Only the outermost of its frames calls setjmp. */
FUNCTION static void recurse(int depth)
{
	if (depth == 3 && setjmp(inner)) {
		checkpoint();
		dive(2, outer);
	} else if (depth) {
		recurse(depth - 1);
	} else {
		dive(2, inner);
	}
	NO_TAIL_CALL();
}

int main(void)
{
	if (!setjmp(outer))
		recurse(3);
	checkpoint();
	nest(0, 3);
	nest(0, 1);
	checkpoint();
	return 0;
}
