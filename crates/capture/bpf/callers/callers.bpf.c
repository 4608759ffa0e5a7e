/* Counts the stacks that reach a hook. */
#include "stack/count_stack.h"
#include "hooks/hooks.h"
#include "hooks/returns.h"

static __always_inline bool on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments)
{
	u32 id = count_stack(ctx, kind, hook, cpu, arguments);

	if (settings.weighs) {
		u64 weight = kflame_weigh(arguments, cpu), *counter = counter_of(cpu, id);

		if (counter)
			__sync_fetch_and_add(column_of(counter, COLUMN_WEIGHT), weight);
	}
	return false;
}
