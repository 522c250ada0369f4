/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A BPF array that the daemon maps. Its base is allocated at load. Entries from PROBED_SEGMENT_BASE
 * on are in segments, which are allocated on demand and last as long as the array.
 */
#ifndef PROBE_RUNTIME_ARRAY_H
#define PROBE_RUNTIME_ARRAY_H

#include "probe_runtime/object.h"

struct array {
	const char *base_map, *segment_map; /* `segment_map` is NULL for a fixed-size array */
	size_t entry_size;
	uint32_t base_entry_count, segment_count; /* reserved, but perhaps not allocated */
	uint32_t allocated_segment_count;
	char *base, **segments;
	int segment_map_fd;
};

/* The arrays that a probe's tables share. */
struct arrays {
	struct array index, rows, counters, histograms;
};

void arrays_init(struct arrays *arrays);

/* Returns the index of the first of `count` consecutive entries. Call before arrays_size_maps(). */
uint32_t array_reserve(struct array *array, uint32_t count, bool in_segments);

bool arrays_have_segments(const struct arrays *arrays);

/* Call arrays_size_maps() before the object is loaded, and arrays_mmap() after. */
int arrays_size_maps(struct arrays *arrays, const struct object *object);
int arrays_mmap(struct arrays *arrays, struct object *object);

/* Allocates the segment that holds the entry at `index`, if necessary. Needs CAP_BPF. */
int array_allocate_entry(struct array *array, uint32_t index);

void *array_get_entry(const struct array *array, uint32_t index);

/* The size in bytes of the allocated segments, and of all reserved segments. */
uint64_t arrays_get_segment_bytes(const struct arrays *arrays);
uint64_t arrays_get_max_segment_bytes(const struct arrays *arrays);

void arrays_free(struct arrays *arrays);

#endif
