/* Counts the stacks that reach a hook. */
#include "stack/count_stack.h"
#include "hooks/hooks.h"
#include "hooks/returns.h"

static __always_inline bool on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments)
{
	count_stack(ctx, kind, hook, cpu, arguments);
	return false;
}
