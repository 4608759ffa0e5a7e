/* All that depends on the processor. Both files define the same names. */
#pragma once

#if defined(__TARGET_ARCH_x86)
#include "common/arch_x86.h"
#elif defined(__TARGET_ARCH_arm64)
#include "common/arch_arm64.h"
#else
#error "kflame runs on x86-64 and arm64 only"
#endif

#define FIRST_OF(first, ...) (first)
#define APPLY(macro, ...) macro(__VA_ARGS__)
#define FIRST_ARGUMENT(regs) APPLY(FIRST_OF, ARGUMENTS(regs))
