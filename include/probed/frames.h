/* SPDX-License-Identifier: BSD-2-Clause */
/* Frame selection, for sinks that print only part of a stack. */
#ifndef PROBED_FRAMES_H
#define PROBED_FRAMES_H

#include <probed/record.h>
#include <string.h>

/* Returns the binary that executes the script frames of `stack`, or NULL if `stack` has none. */
static inline const char *probed_find_interpreter(const struct probed_series *stack)
{
	for (size_t i = 1; i < stack->frame_count; i++)
		if (stack->frames[i].kind == PROBED_FRAME_SCRIPT &&
		    stack->frames[i - 1].kind == PROBED_FRAME_USER)
			return stack->frames[i - 1].file;
	return NULL;
}

/* `interpreter` is the result of probed_find_interpreter(). */
static inline bool probed_is_interpreter_frame(const struct probed_frame *frame,
					       const char *interpreter)
{
	return interpreter && frame->kind == PROBED_FRAME_USER && !strcmp(frame->file, interpreter);
}

#endif
