/* What user space switches while the programs run. */
#pragma once

#include "common/kernel.h"
#include "common/shared.h"

/* What is still all zeros must belong to no generation. */
struct control control SEC(".data.control") = {.generation = 1};
