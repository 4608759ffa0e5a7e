/* Publishes each hit, with its values and perhaps its stack. */
#define IGNORES_OWN_WORK true
#include "hooks/hooks.h"
#include "hooks/returns.h"
#include "stack/unwind.h"

static __always_inline bool publish(const struct stack_key *key, u32 hook, struct cpu_area *cpu,
				    void *arguments)
{
	u32 name_bytes = settings.depth * sizeof(u32);
	struct event_header *event;

	event = bpf_ringbuf_reserve(&records, sizeof(*event) + settings.value_bytes + name_bytes,
				    0);
	if (!event)
		return false;
	/* Taken after reserving: once the ring is empty, no event to come can be an earlier one. */
	event->time_ns = bpf_ktime_get_ns();
	event->lost_before = READ_ONCE(serials.lost_events);
	event->cpu = bpf_get_smp_processor_id();
	event->pid = visible_tgid();
	event->tid = visible_tid();
	bpf_get_current_comm(event->comm, sizeof(event->comm));
	note_failed_reads(cpu, generated_values(arguments, event + 1));
	if (key) {
		event->stack = header_of(RECORD_EVENT, NO_COUNTER, key);
		bpf_probe_read_kernel((void *)(event + 1) + settings.value_bytes, name_bytes,
				      key->name);
	} else {
		event->stack = (struct stack_header){RECORD_EVENT, NO_COUNTER, .hook = hook};
	}
	bpf_ringbuf_submit(event, settings.urgent ? BPF_RB_FORCE_WAKEUP : wakeup_flags());
	return true;
}

static __always_inline bool on_hit(void *ctx, enum hook_kind kind, u32 hook, struct cpu_area *cpu,
				   void *arguments)
{
	struct walk_context context = {};

	if (!settings.depth) {
		if (!publish(NULL, hook, cpu, arguments))
			lose_hit(cpu, LOSS_RING);
		return false;
	}
	context.walk = begin_walk(ctx, kind, hook, cpu);
	if (context.walk) {
		struct walk *walk = context.walk;
		bool counted = unwind(ctx, kind, cpu, &context, start_of(kind, arguments)) &&
			       publish(&walk->key, hook, cpu, arguments);

		if (counted)
			count_source(cpu, walk);
		end_walk(walk, cpu, counted);
	}
	return false;
}
