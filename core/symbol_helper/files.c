// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/files.h"

#include "base/memory.h"

#include <malloc.h>

#define CACHE_MAX (192 << 20)

struct file {
	uint32_t number;
	struct image *image;
	struct perf_map *perf_map;
	uint64_t refresh_sequence; /* request_sequence at the last perf map refresh */
	UT_hash_handle hh;
};

static uint32_t unshared_current_number;
volatile uint32_t *files_current_number = &unshared_current_number;

static struct file *files;
static uint64_t request_sequence = 1;

static struct file *find_file(uint32_t number)
{
	struct file *file;

	HASH_FIND(hh, files, &number, sizeof(number), file);
	if (file)
		*files_current_number = number;
	return file;
}

void files_add(uint32_t number, struct image *image, struct perf_map *perf_map)
{
	struct file *const file = allocate(1, sizeof(*file));

	files_remove(number);
	*file = (struct file){ .number = number, .image = image, .perf_map = perf_map };
	HASH_ADD(hh, files, number, sizeof(number), file);
}

void files_remove(uint32_t number)
{
	struct file *const file = find_file(number);

	if (!file)
		return;
	HASH_DEL(files, file);
	image_close(file->image);
	perf_map_close(file->perf_map);
	free(file);
}

struct image *files_get_image(uint32_t number)
{
	const struct file *const file = find_file(number);

	return file ? file->image : NULL;
}

struct perf_map *files_get_perf_map(uint32_t number)
{
	struct file *const file = find_file(number);

	if (!file || !file->perf_map)
		return NULL;
	if (TAKE(file->refresh_sequence, request_sequence) != request_sequence)
		perf_map_refresh(file->perf_map);
	return file->perf_map;
}

void files_end_request(void)
{
	const struct mallinfo2 heap = mallinfo2();

	*files_current_number = FILE_NONE;
	request_sequence++;
	if (heap.uordblks + heap.hblkhd <= CACHE_MAX)
		return;
	for (const struct file *file = files; file; file = file->hh.next)
		if (file->image)
			image_clear_cache(file->image);
		else if (file->perf_map)
			perf_map_clear(file->perf_map);
	malloc_trim(0);
}
