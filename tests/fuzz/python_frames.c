// SPDX-License-Identifier: BSD-2-Clause
/* The input is a Python thread's memory, and then also a list of copied frames. */
#include "base/memory.h"
#include "symbol_helper/python.h"

#include <assert.h>
#include <probed/internal/python.h>
#include <string.h>

#define BASE_ADDRESS 0x10000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input repeats throughout the address space, so that most pointers are readable. */
static bool read_input(void *context, __u64 address, void *bytes, __u32 size)
{
	const struct cursor *const input = context;

	for (size_t i = 0; i < size; i++)
		((char *)bytes)[i] = input->next[(address + i) % input->remaining];
	return true;
}

static void decode_frames(struct cursor frames)
{
	AUTO_TEXT struct probed_text name = { 0 }, file = { 0 };
	const int count = (int)(frames.remaining / sizeof(struct probed_python_frame));

	assert(python_find_entry_frame(frames, BASE_ADDRESS, UINT32_MAX) < count);
	for (int i = 0; i < count; i++)
		if (python_decode_frame(&frames, &name, &file))
			assert(!name.length || strlen(name.data) == name.length);
}

static void copy_frames(struct cursor *memory, struct probed_python_cursor cursor)
{
	for (int i = 0; i < PROBED_PYTHON_FRAMES_PER_PAGE && probed_python_has_frame(&cursor);
	     i++) {
		struct probed_python_frame frame = { 0 };

		probed_python_copy_frame(read_input, memory, &cursor, &frame);
		assert(frame.name.size <= sizeof(frame.name.data));
		decode_frames((struct cursor){ (const char *)&frame, sizeof(frame) });
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = { (const char *)data, size };
	struct probed_python_cursor cursor = { 0 };

	if (!size)
		return 0;
	if (probed_python_search_chunk(read_input, &input, BASE_ADDRESS, 0, BASE_ADDRESS, &cursor))
		copy_frames(&input, cursor);
	for (__u32 layout = PROBED_PYTHON_3_11; layout <= PROBED_PYTHON_3_13; layout++)
		copy_frames(&input, (struct probed_python_cursor){ .frame = BASE_ADDRESS,
								   .layout = layout });
	decode_frames(input);
	return 0;
}
