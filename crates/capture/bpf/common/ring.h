/* The ring to user space. */
#pragma once

#include "common/kernel.h"
#include "common/shared.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

/* A wake-up costs more than a record, so the reader sleeps on until the ring is a quarter full. */
static __always_inline u64 wakeup_flags(void)
{
	bool filling = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >
		       bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 4;

	return filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline void submit(void *record)
{
	bpf_ringbuf_submit(record, wakeup_flags());
}
