// SPDX-License-Identifier: MIT OR Apache-2.0
/* The module's own tracepoint. The kernel's macros read this file several times. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM kflame_test

#if !defined(KFT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define KFT_TRACE_H

#include <linux/tracepoint.h>
#include <linux/version.h>

#include "sample.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define kft_assign_str(field, source) __assign_str(field, source)
#else
#define kft_assign_str(field, source) __assign_str(field)
#endif

/* clang-format off */
TRACE_EVENT(kft_message,
	TP_PROTO(const struct kft_sample *sample, const char *words, unsigned int round),
	TP_ARGS(sample, words, round),
	TP_STRUCT__entry(
		__field(u32, number)
		__field(s16, level)
		__array(char, label, 8)
		__string(body, words)
		__field(u64, wide)
	),
	TP_fast_assign(
		__entry->number = round;
		__entry->level = -(s16)round;
		memcpy(__entry->label, sample->name, sizeof(sample->name));
		kft_assign_str(body, words);
		__entry->wide = sample->u_64 + round;
	),
	TP_printk("number=%u,level=%d,label=%s,body=%s,wide=%llu", __entry->number,
		  __entry->level, __entry->label, __get_str(body), __entry->wide)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
