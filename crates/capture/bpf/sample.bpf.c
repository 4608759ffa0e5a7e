/* Counts the stacks that a timer or a counter interrupts. */
#include "counters.h"
#include "sampled_caller.h"
#include "scope.h"
#include "user_stack.h"

/* The stack starts at the interrupted instruction, so it holds no frame of this program's. */
static long kflame_take_sampled_frame(u32 index, struct walk_context *context)
{
	struct walk *walk = context->walk;
	struct frame_info frame = {};

	index %= FRAME_SLOTS;
	if (!identify(walk, walk->raw[index], &frame)) {
		walk->at.failed = true;
		return 1;
	}
	walk->key.name[index] = frame.name;
	walk->at.has_single_use_name |= !!(frame.name & SINGLE_USE_NAME);
	walk->at.after_interrupt = frame.class == FRAME_INTERRUPT;
	return 0;
}

static __always_inline bool take_sample(struct sampled_registers *regs, struct walk *walk)
{
	struct walk_context context = {walk};
	bool in_user_mode = sampled_user_mode(regs);
	/* One frame past the depth tells a cut stack from a whole one. Mending may drop another. */
	u64 limit = settings.depth + 1 + HAS_LINK_REGISTER;
	long unwound = in_user_mode ? 0 : get_frames(regs, HOOK_SAMPLE, walk->raw, limit);
	long frames;

	if (unwound < 0) {
		walk->loss = LOSS_UNWINDER;
		return false;
	}
	frames = mend_sample(regs, walk, unwound);
	walk->at = (struct walk_progress){
		.state = IN_CALLERS,
		.generation = READ_ONCE(control.generation),
		.after_interrupt = true,
	};
	walk->key.hook = in_user_mode;
	walk->key.cut = frames > settings.depth || unwound >= settings.kernel_max_frames;
	walk->key.frames = frames > settings.depth ? settings.depth : frames;
	bpf_loop(walk->key.frames, kflame_take_sampled_frame, &context, 0);
	bpf_loop(settings.depth - walk->key.frames, kflame_clear_name, &context, 0);
	return !walk->at.failed;
}

static __always_inline u32 count_with_user_stack(struct sampled_registers *regs, struct walk *walk)
{
	walk->split.origin = user_origin(regs, 0);
	if (walk->split.origin == USER_STACK_LOST || !take_sample(regs, walk))
		return RING_FULL;
	return kflame_split(walk, kflame_stack(walk));
}

/* Returns 0, so that the event's own buffer holds nothing but the records of throttling. */
static __always_inline int sample(struct sampled_registers *regs, bool with_user_stack)
{
	/* The kernel runs one such program on a CPU at a time, even in an NMI. */
	struct walk *walk = walk_at(0);
	struct cpu_area *cpu = this_cpu();
	struct counter *counter;
	u32 id;

	if (!walk || !cpu || !READ_ONCE(control.counting))
		return 0;
	if (random_32_bits(cpu) >= settings.measure_below || !in_scope()) {
		bump(cpu->books.skipped);
		return 0;
	}
	bump(cpu->books.hits);
	walk->loss = LOSS_RING;
	if (with_user_stack)
		id = count_with_user_stack(regs, walk);
	else
		id = take_sample(regs, walk) ? kflame_stack(walk) : RING_FULL;
	counter = counter_of(cpu, id);
	if (counter)
		bump(counter->hits);
	else if (id == RING_FULL)
		lose_hit(cpu, walk->loss);
	return 0;
}

SEC("perf_event")
int kflame_sample(struct sampled_registers *regs)
{
	return sample(regs, false);
}

SEC("perf_event")
int kflame_user(struct sampled_registers *regs)
{
	return sample(regs, true);
}
