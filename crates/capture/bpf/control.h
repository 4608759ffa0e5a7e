/* What user space switches while the programs run. */
#pragma once

#include "shared.h"

struct control control SEC(".data.control");
