// SPDX-License-Identifier: MIT OR Apache-2.0
#define PLUG(name) plug_a_##name
#include "plug.h"
