/*
 * Runs the BPF programs' dropping of frames on the host, and prints the frames that are kept.
 *
 * The first argument has a letter for each rule that is on: f for frame pointers, j for functions
 * that jump to their trampolines, and c for a stack that starts at the hooked function's caller.
 * The rest are frames, innermost first, each as a letter for its class, a colon and a name. An `@`
 * marks the hooked address.
 */
#include <stdio.h>
#include <string.h>

#include "common/shared.h"

static struct stack_settings settings = {.depth = MAX_FRAMES};

#include "stack/drop_frames.h"

static const u8 class_of[] = {
	['p'] = FRAME_PLAIN,	  ['e'] = FRAME_ENTRY,	     ['i'] = FRAME_INTERRUPT,
	['r'] = FRAME_PREEMPTION, ['l'] = FRAME_GLUE,	     ['g'] = FRAME_GUARD,
	['b'] = FRAME_PROGRAM,	  ['k'] = FRAME_OWN_PROGRAM, ['t'] = FRAME_TRAMPOLINE,
	['u'] = FRAME_UNNAMED,
};

int main(int count, char **words)
{
	struct walk_progress at = {strchr(words[1], 'c') ? IN_CALLERS : IN_PROBE, MAX_FRAMES - 1};
	struct stack_key key = {};

	settings.frame_pointers = !!strchr(words[1], 'f');
	settings.jumps_to_trampolines = !!strchr(words[1], 'j');
	for (int i = 2; i < count; i++) {
		u32 class = class_of[(u8)words[i][0]];

		if (drops(&at, &key, class, !!strchr(words[i], '@')))
			continue;
		key.name[key.frames] = i;
		keep_frame(&at, &key, class);
	}
	for (int i = 0; i < key.frames; i++)
		printf("%s ", words[key.name[i]] + 2);
	puts(at.own_call ? "(own call)" : "");
	return 0;
}
