// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/perf_map.h"

#include "base/memory.h"
#include "symbolize/protocol.h"

#include <search.h>
#include <string.h>
#include <sys/stat.h>

/* The target's user controls the file, so parsing time and memory must be bounded. */
#define MAX_FILE_SIZE (1 << 30)
#define MAX_REGIONS 2000000
#define MAX_LINE_PREFIX 40 /* "START SIZE " */
#define CHUNK_SIZE (64 << 10)
#define TAIL_SIZE 128

struct region {
	uint64_t first, last;
	uint32_t line_offset; /* the name is read from the file on demand */
};

struct perf_map {
	int fd;
	void *regions; /* a search tree, without overlaps */
	size_t region_count;
	off_t consumed;
	bool mid_line;
	/* The last bytes consumed. A change in these bytes means that the file was rewritten. */
	size_t tail_size;
	char tail[TAIL_SIZE];
	char line[MAX_LINE_PREFIX + SYMBOL_NAME_MAX + 1]; /* holds the result of the last lookup */
};

/* Regions that overlap compare equal. */
static int compare_regions(const void *a, const void *b)
{
	const struct region *const left = a, *const right = b;

	return (left->first > right->last) - (left->last < right->first);
}

struct perf_map *perf_map_open(int fd)
{
	struct perf_map *const map = allocate(1, sizeof(*map));

	map->fd = fd;
	return map;
}

void perf_map_clear(struct perf_map *map)
{
	tdestroy(map->regions, free);
	*map = (struct perf_map){ .fd = map->fd };
}

void perf_map_close(struct perf_map *map)
{
	if (!map)
		return;
	perf_map_clear(map);
	close(map->fd);
	free(map);
}

/* JIT compilers reuse memory, so `parsed` replaces the earlier regions that overlap its range. */
static void insert_region(struct perf_map *map, const struct region *parsed)
{
	struct region *const region = memcpy(allocate(1, sizeof(*region)), parsed, sizeof(*region));

	for (map->region_count++;; map->region_count--) {
		struct region *const found = *(struct region **)check_allocation(
			tsearch(region, &map->regions, compare_regions));

		if (found == region && map->region_count <= MAX_REGIONS)
			return;
		tdelete(found, &map->regions, compare_regions);
		free(found);
		if (found == region) {
			map->region_count--;
			return;
		}
	}
}

/* Returns the symbol name in `line`, or NULL if `line` is malformed. */
static const char *parse_line(const char *line, struct region *region)
{
	char *rest;
	const uint64_t start = strtoull(line, &rest, 16);
	const uint64_t size = *rest == ' ' ? strtoull(rest, &rest, 16) : 0;

	region->first = start;
	region->last = start + size - 1;
	return size && start + size > start && *rest++ == ' ' && *rest ? rest : NULL;
}

/* Parses the complete lines of the next chunk. Returns false if no complete line is available. */
static bool read_chunk(struct perf_map *map)
{
	char chunk[CHUNK_SIZE], *line = chunk, *end;
	const ssize_t size = pread(map->fd, chunk, sizeof(chunk), map->consumed);

	while (size > 0 && (end = memchr(line, '\n', chunk + size - line))) {
		struct region region = { .line_offset = map->consumed + (line - chunk) };

		*end = '\0';
		if (!TAKE(map->mid_line, false) && parse_line(line, &region))
			insert_region(map, &region);
		line = end + 1;
	}
	if (line == chunk && size == sizeof(chunk)) {
		map->mid_line = true;
		line += size;
	}
	map->consumed += line - chunk;
	return line != chunk;
}

static bool read_tail(const struct perf_map *map, char *tail)
{
	return pread(map->fd, tail, map->tail_size, map->consumed - (off_t)map->tail_size) ==
	       (ssize_t)map->tail_size;
}

void perf_map_refresh(struct perf_map *map)
{
	char tail[TAIL_SIZE];
	struct stat status;

	if (!read_tail(map, tail) || memcmp(tail, map->tail, map->tail_size) != 0)
		perf_map_clear(map);
	if (fstat(map->fd, &status) != 0 || status.st_size == map->consumed)
		return;
	if (status.st_size > MAX_FILE_SIZE) {
		perf_map_clear(map);
		return;
	}
	while (map->consumed < status.st_size && read_chunk(map))
		;
	map->tail_size = map->consumed < TAIL_SIZE ? map->consumed : TAIL_SIZE;
	read_tail(map, map->tail);
}

const char *perf_map_find_name(struct perf_map *map, uint64_t address)
{
	struct region region = { address, address };
	struct region *const *const found = tfind(&region, &map->regions, compare_regions);
	const ssize_t size =
		found ? pread(map->fd, map->line, sizeof(map->line) - 1, (*found)->line_offset) : 0;
	const char *name;

	if (size <= 0)
		return NULL;
	map->line[size] = '\0';
	map->line[strcspn(map->line, "\n")] = '\0';
	name = parse_line(map->line, &region);
	/* The file may have been rewritten since the last refresh. */
	return region.first == (*found)->first && region.last == (*found)->last ? name : NULL;
}
