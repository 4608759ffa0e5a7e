/* Never loaded: its skeleton is where Rust gets the types of shared.h. */
#include "common/shared.h"
#include "timing/shared.h"
#include "syscalls/shared.h"
#include "user/shared.h"

#define EXPORT(kind, name) kind name exported_##name

EXPORT(enum, limit);
EXPORT(enum, placeholder);
EXPORT(enum, hook_kind);
EXPORT(enum, loss);
EXPORT(enum, record_kind);
EXPORT(enum, loads);
EXPORT(enum, orc_format);
EXPORT(enum, frame_class);
EXPORT(struct, name_rules);
EXPORT(struct, scope_settings);
EXPORT(struct, scope_state);
EXPORT(struct, stack_settings);
EXPORT(struct, hook_facts);
EXPORT(struct, syscall_hook);
EXPORT(struct, control);
EXPORT(struct, serials);
EXPORT(struct, kallsyms_settings);
EXPORT(struct, kernel_symbols);
EXPORT(struct, cpu_area);
EXPORT(struct, name_record);
EXPORT(struct, stack_header);
EXPORT(struct, event_header);

EXPORT(enum, user_limit);
EXPORT(enum, user_object);
EXPORT(struct, object_record);
EXPORT(struct, user_stack_header);

EXPORT(enum, syscall_limit);
EXPORT(enum, syscall_flag);
EXPORT(enum, syscall_outcome);
EXPORT(enum, copy_shape);
EXPORT(enum, blob_part);
EXPORT(struct, syscall_rule);
EXPORT(struct, syscall_settings);
EXPORT(struct, syscall_record);
EXPORT(struct, syscall_count);
EXPORT(struct, syscall_stats);
EXPORT(enum, timing_limit);
EXPORT(enum, node_kind);
EXPORT(enum, call_link);
EXPORT(enum, mark_kind);
EXPORT(struct, timing_settings);
EXPORT(struct, calibration);
EXPORT(struct, node_record);
EXPORT(struct, node_stats);
EXPORT(struct, bucket);
EXPORT(struct, thread);
EXPORT(struct, mark);
EXPORT(struct, timeline_header);
