/* Counts the stacks that a timer or a counter interrupts. */
#include "stack/counters.h"
#include "sample/sampled_caller.h"
#include "common/scope.h"
#include "user/stack.h"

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
	walk->at.has_unnamed_frame |= frame.class == FRAME_UNNAMED;
	walk->at.after_interrupt = frame.class == FRAME_INTERRUPT;
	return 0;
}

/* One frame past the depth tells a cut stack from a whole one. Mending may drop another. */
static __always_inline u32 frames_to_unwind(void)
{
	return settings.depth + 2;
}

/* `is_short` says that there may be more frames than were unwound. */
__noinline int kflame_name_sample(bool made_up, u64 link, u32 unwound, bool is_short)
{
	struct walk *walk = walk_at(0);
	struct walk_context context = {walk};
	long frames;

	if (!walk)
		return false;
	frames = made_up ? drop_repeated_frame(walk->raw, unwound)
			 : mend_sample(link, walk, unwound);
	walk->at = (struct walk_progress){
		.state = IN_CALLERS,
		.generation = READ_ONCE(control.generation),
		.after_interrupt = true,
	};
	walk->key.cut = frames > settings.depth || is_short;
	walk->key.frames = frames > settings.depth ? settings.depth : frames;
	bpf_loop(walk->key.frames, kflame_take_sampled_frame, &context, 0);
	bpf_loop(settings.depth - walk->key.frames, kflame_clear_name, &context, 0);
	return !walk->at.failed;
}

static __always_inline bool sample_by_kernel(struct saved_registers *regs, struct walk *walk)
{
	long unwound = get_frames(regs, HOOK_SAMPLE, 0, walk->raw, frames_to_unwind());

	if (unwound < 0) {
		walk->loss = LOSS_UNWINDER;
		return false;
	}
	return kflame_name_sample(are_made_up(regs), link_register_of(regs), unwound,
				  unwound >= settings.kernel_max_frames);
}

static __always_inline bool sample_by_walker(struct saved_registers *regs, struct walk *walk)
{
	struct walker *walker = &walk->walker;

	/*
	 * An NMI can find x86's entry code with a process's stack and frame pointers, which may
	 * point anywhere. Only ORC says so.
	 */
	if (!HAS_LINK_REGISTER && settings.frame_pointers && !on_task_stack(regs->sp))
		return false;
	/* The context that the kernel has in place of this one starts with a pointer to them. */
	if (are_interrupted(regs))
		place_walker(walker, (struct frame){regs->ip, regs->sp, regs->bp},
			     word_at(address_of(regs)));
	else
		place_walker(walker, frame_after(regs->sp), 0);
	kflame_walk_to(walk, frames_to_unwind());
	return (!walker->has_stopped || walker->has_ended) &&
	       kflame_name_sample(are_made_up(regs), link_register_of(regs), walker->frames,
				  !walker->has_stopped) &&
	       !walk->at.has_unnamed_frame;
}

static __always_inline bool take_sample(struct saved_registers *regs, struct cpu_area *cpu,
					struct walk *walk)
{
	walk->key.hook = sampled_user_mode(regs);
	walk->source = FROM_WALKER;
	if (walk->key.hook)
		return kflame_name_sample(true, 0, 0, false);
	return TAKE_STACK(walk, cpu, sample_by_walker(regs, walk), sample_by_kernel(regs, walk));
}

static __always_inline u32 count_with_user_stack(struct saved_registers *regs, struct cpu_area *cpu,
						 struct walk *walk)
{
	walk->split.origin = user_origin(regs, 0);
	if (walk->split.origin == USER_STACK_LOST || !take_sample(regs, cpu, walk))
		return RING_FULL;
	return kflame_split(walk, kflame_stack(walk));
}

/* Returns 0, so that the event's own buffer holds nothing but the records of throttling. */
static __always_inline int sample(struct saved_registers *regs, bool with_user_stack)
{
	/* The kernel runs one such program on a CPU at a time, even in an NMI. */
	struct walk *walk = walk_at(0);
	struct cpu_area *cpu = this_cpu();
	u64 *counter;
	u32 id;

	if (!walk || !cpu || !READ_ONCE(control.counting))
		return 0;
	if (random_32_bits(cpu) >= settings.measure_below || !in_scope()) {
		bump(cpu->stats.skipped);
		return 0;
	}
	bump(cpu->stats.hits);
	walk->loss = LOSS_RING;
	if (with_user_stack)
		id = count_with_user_stack(regs, cpu, walk);
	else
		id = take_sample(regs, cpu, walk) ? kflame_stack(walk) : RING_FULL;
	counter = counter_of(cpu, id);
	if (counter)
		bump(*counter);
	if (id == RING_FULL)
		lose_hit(cpu, walk->loss);
	else
		count_source(cpu, walk);
	return 0;
}

SEC("perf_event")
int kflame_sample(struct saved_registers *regs)
{
	return sample(regs, false);
}

SEC("perf_event")
int kflame_user(struct saved_registers *regs)
{
	return sample(regs, true);
}
