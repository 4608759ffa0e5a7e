// SPDX-License-Identifier: MIT OR Apache-2.0
/* kflame_plug_a after an edit. Kbuild cannot build one name twice, so a test renames this one. */
#define PLUG(name) plug_a_##name
#define EDITED
#include "plug.h"
