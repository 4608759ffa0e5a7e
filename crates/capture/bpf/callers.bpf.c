/* Counts the stacks that reach a hook. */
#include "lesson.h"
#include "scope.h"

/* A layout's first hits on each CPU are all audited. */
#define TRIAL_AUDITS 3

/* A stack record stood for the hit itself. */
#define COUNTED_BY_RECORD NO_COUNTER
#define RING_FULL (NO_COUNTER - 1)

/* The key is cut to the depth at load time. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct stack_key));
	__uint(value_size, sizeof(u32));
} stacks SEC(".maps");

static __always_inline void describe(struct stack_header *header, enum record_kind kind,
				     u32 counter, const struct stack_key *key)
{
	*header = (struct stack_header){kind, counter, key->hook, key->frames, key->cut};
}

/* The stack's counter, publishing the stack if it is new. */
static __noinline u32 kflame_intern(struct walk *walk)
{
	u32 *known = bpf_map_lookup_elem(&stacks, &walk->key);
	u32 name_bytes = settings.depth * sizeof(u32);
	u32 counter = COUNTED_BY_RECORD;
	struct stack_header *record;

	if (known)
		return *known;
	record = bpf_ringbuf_reserve(&records, sizeof(*record) + name_bytes, 0);
	if (!record)
		return RING_FULL;
	/* With no counter to be had, each hit of this stack is a record: slower, but as exact. */
	if (!walk->at.has_single_use_name && READ_ONCE(supply.next_counter) < settings.counters) {
		counter = __sync_fetch_and_add(&supply.next_counter, 1);
		if (counter >= settings.counters ||
		    bpf_map_update_elem(&stacks, &walk->key, &counter, BPF_NOEXIST))
			counter = COUNTED_BY_RECORD;
	}
	describe(record, RECORD_STACK, counter, &walk->key);
	bpf_probe_read_kernel(record + 1, name_bytes, walk->key.name);
	counter = READ_ONCE(record->counter);
	submit(record);
	return counter;
}

static __always_inline bool publish_rows(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					 struct walk *walk)
{
	u32 bytes = sizeof(struct stack_header) + settings.depth * sizeof(struct row);
	struct stack_header *packet = bpf_ringbuf_reserve(&records, bytes, 0);
	struct walk_context context = {walk};

	if (!packet)
		return false;
	context.rows = (struct row *)(packet + 1);
	if (!unwind(ctx, kind, cpu, &context)) {
		bpf_ringbuf_discard(packet, BPF_RB_NO_WAKEUP);
		return false;
	}
	describe(packet, RECORD_ROWS, NO_COUNTER, &walk->key);
	submit(packet);
	bump(cpu->books.unwound);
	return true;
}

static __always_inline void pass_audit(struct counter *counter, u32 generation)
{
	bump(counter->hits);
	counter->vouched = counter->hits - counter->unwound;
	if (counter->trusted != generation && ++counter->passes >= TRIAL_AUDITS) {
		counter->trusted = generation;
		counter->passes = 0;
	}
}

/* Layouts share what was learned about frames, so one wrong layout discredits them all. */
static __always_inline void fail_audit(struct cpu_area *cpu, struct counter *counter)
{
	counter->refuted = true;
	bump(cpu->books.audit_mismatches);
	bump(control.generation);
}

/* Counts the stack that the kernel's unwinder gives. `recalled` is under audit, if not NULL. */
static __always_inline bool count_unwound(void *ctx, enum hook_kind kind, struct cpu_area *cpu,
					  struct walk *walk, u32 recalled)
{
	struct walk_context context = {walk};
	struct counter *counter, *audited;
	u32 id, times;

	if (!unwind(ctx, kind, cpu, &context))
		return false;
	id = kflame_intern(walk);
	audited = counter_of(cpu, recalled);
	/* A name that no map took makes the stack look new, which proves nothing. */
	if (audited && !walk->at.has_single_use_name) {
		bump(cpu->books.audited);
		if (id == recalled) {
			pass_audit(audited, walk->at.generation);
			return true;
		}
		fail_audit(cpu, audited);
	}
	if (id == RING_FULL)
		return false;
	bump(cpu->books.unwound);
	counter = counter_of(cpu, id);
	if (!counter)
		return true;
	bump(counter->hits);
	times = __sync_fetch_and_add(&counter->unwound, 1) + 1;
	if (can_remember(kind) && !walk->at.irregular && lesson_due(times))
		send_lesson(ctx, kind, walk, id);
	return true;
}

static __always_inline void on_hit(void *ctx, enum hook_kind kind, u32 hook)
{
	u32 recalled = NO_COUNTER;
	struct cpu_area *cpu;
	struct walk *walk;
	bool counted = false;
	int claimed;

	if (!READ_ONCE(control.counting) || !in_scope())
		return;
	cpu = this_cpu();
	if (!cpu)
		return;
	bump(cpu->books.hits);
	if (settings.measure_below >> 32 == 0 && random_32_bits(cpu) >= settings.measure_below) {
		bump(cpu->books.skipped);
		return;
	}

	if (can_remember(kind)) {
		u32 generation = READ_ONCE(control.generation);
		struct counter *counter;

		recalled = recall(ctx, kind, hook, generation);
		counter = counter_of(cpu, recalled);
		if (likely(counter && counter->trusted == generation &&
			   random_32_bits(cpu) >= settings.audit_below)) {
			bump(counter->hits);
			return;
		}
	}

	claimed = kflame_claim(stack_mark(ctx, kind));
	walk = walk_at(claimed);
	if (walk) {
		walk->key.hook = hook;
		walk->at.own_call = false;
		counted = settings.rows ? publish_rows(ctx, kind, cpu, walk)
					: count_unwound(ctx, kind, cpu, walk, recalled);
		if (!counted && walk->at.own_call)
			claimed = WALK_REENTERED;
		release_walk(walk);
	}
	if (claimed == WALK_REENTERED)
		bump(cpu->books.reentered);
	else if (!counted)
		bump(cpu->books.lost);
}

/* Templates. The loader puts instructions in front of each that supply `hook`. */

SEC("fentry")
int kflame_fentry(void *ctx, u32 hook)
{
	on_hit(ctx, HOOK_FENTRY, hook);
	return 0;
}

SEC("kprobe")
int kflame_kprobe(void *ctx, u32 hook)
{
	on_hit(ctx, HOOK_KPROBE, hook);
	return 0;
}

SEC("raw_tp")
int kflame_raw_tp(void *ctx, u32 hook)
{
	on_hit(ctx, HOOK_RAW_TRACEPOINT, hook);
	return 0;
}

SEC("tracepoint")
int kflame_event(void *ctx, u32 hook)
{
	on_hit(ctx, HOOK_TRACE_EVENT, hook);
	/* 0 would hide the event from perf. */
	return 1;
}
