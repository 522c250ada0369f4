/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs <probed/internal/python.h> on the current task. The functions are global, so that the
 * verifier checks each once and not once per loop iteration. The verifier requires their NULL
 * checks.
 */
#ifndef PROBED_INTERNAL_PYTHON_CAPTURE_H
#define PROBED_INTERNAL_PYTHON_CAPTURE_H

#include <probed/internal/python.h>

struct probed_python_page {
	struct probed_python_frame frames[PROBED_PYTHON_FRAMES_PER_PAGE];
};

_Static_assert(sizeof(struct probed_python_page) == PROBED_STACK_PAGE, "frames must fill a page");

static __always_inline bool probed_read_user_memory(void *context, __u64 address, void *bytes,
						    __u32 size)
{
	return bpf_probe_read_user(bytes, size, (void *)address) == 0;
}

__noinline int probed_stack_search_python_chunk(__u64 key_values, __u64 index, __u64 thread_pointer,
						struct probed_python_cursor *cursor)
{
	return cursor && probed_python_search_chunk(probed_read_user_memory, NULL, key_values,
						    index, thread_pointer, cursor);
}

/* Returns 0 at the end of the frame list. */
__noinline int probed_stack_skip_python_frame(struct probed_python_cursor *cursor)
{
	if (!cursor || !probed_python_has_frame(cursor))
		return 0;
	probed_python_advance(probed_read_user_memory, NULL, cursor);
	return 1;
}

/* Returns the number of pages that the frames from `cursor` need. */
__noinline int probed_stack_count_python_pages(const struct probed_python_cursor *cursor)
{
	struct probed_python_cursor position;
	__u32 count = 0;

	if (!cursor)
		return 0;
	position = *cursor;
	while (count < PROBED_PYTHON_MAX_FRAMES && probed_stack_skip_python_frame(&position))
		count++;
	return (count + PROBED_PYTHON_FRAMES_PER_PAGE - 1) / PROBED_PYTHON_FRAMES_PER_PAGE;
}

/* Sets `cursor` to the innermost frame. Returns the pages to reserve, or 0 if there is no frame. */
__noinline int probed_stack_find_python(__u64 thread_pointer, struct probed_python_cursor *cursor)
{
	const __u64 key_values =
		probed_python_find_key_values(probed_read_user_memory, NULL, thread_pointer);

	for (__u64 i = 0; key_values && i < PROBED_KEY_CHUNKS; i++)
		if (probed_stack_search_python_chunk(key_values, i, thread_pointer, cursor))
			return probed_stack_count_python_pages(cursor);
	return 0;
}

/* Returns 0 at the end of the frame list. */
__noinline int probed_stack_copy_python_frame(struct probed_python_cursor *cursor,
					      struct probed_python_frame *copy)
{
	if (!cursor || !copy || !probed_python_has_frame(cursor) ||
	    cursor->frame_count == PROBED_PYTHON_MAX_FRAMES)
		return 0;
	probed_python_copy_frame(probed_read_user_memory, NULL, cursor, copy);
	cursor->frame_count++;
	return 1;
}

__noinline int probed_stack_copy_python_page(struct probed_python_cursor *cursor,
					     struct probed_python_page *page)
{
	for (int i = 0; page && i < PROBED_PYTHON_FRAMES_PER_PAGE; i++)
		if (!probed_stack_copy_python_frame(cursor, &page->frames[i]))
			break;
	return 0;
}

#endif
