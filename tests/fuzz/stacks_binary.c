// SPDX-License-Identifier: BSD-2-Clause
/* The input serves as a binary mapped at address 0, and as the stack to unwind. */
#include "base/memory.h"
#include "symbol_helper/files.h"
#include "symbol_helper/unwind.h"

#include <assert.h>
#include <sys/mman.h>

#define ADDRESS_COUNT 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void unwind_from_address(const uint8_t *data, size_t size, uint64_t address)
{
	struct unwind_request request = { .stack_size = size & ~7UL, .range_count = 1 };
	const struct code_range range = { .end = size, .file = FILE_FIRST };
	AUTO_TEXT struct probed_text message = { 0 }, reply = { 0 };

	for (size_t i = 0; i < REGISTER_WORDS; i++)
		request.registers[i] = address;
	probed_text_bytes(&message, &request, sizeof(request));
	probed_text_bytes(&message, &range, sizeof(range));
	probed_text_bytes(&message, data, request.stack_size);
	assert(unwind_stack(&(struct cursor){ message.data, message.length }, &reply) == 0);
	assert(((const struct unwind_reply *)reply.data)->frame_count <= STACK_DEPTH_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE const int fd = memfd_create("binary", 0);
	struct debug_file_info debug_info;
	struct image *image;
	uint64_t offset;

	assert(write(fd, data, size) == (ssize_t)size);
	image = image_open(fd);
	if (!image)
		return 0;
	files_add(FILE_FIRST, image, NULL);
	image_get_debug_file_info(image, &debug_info);
	image_find_function(image, "main", &offset);
	for (size_t address = 0; address < size; address += size / ADDRESS_COUNT + 1)
		unwind_from_address(data, size, address);
	image_add_debug_file(image, fd);
	files_remove(FILE_FIRST);
	return 0;
}
