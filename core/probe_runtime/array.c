// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/array.h"

#include "base/memory.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <probed/internal/layout.h>
#include <sys/mman.h>
#include <sys/param.h>

void arrays_init(struct arrays *arrays)
{
	/*
	 * Entry 0 of each array is reserved: row 0 and shard 0 mean "none", and no map may be
	 * empty.
	 */
	*arrays = (struct arrays){
		.index = { "probed_index", NULL, sizeof(uint64_t), 1 },
		.rows = { "probed_rows", "probed_rows_segments", sizeof(struct probed_row), 1 },
		.counters = { "probed_counters", "probed_counters_segments",
			      sizeof(struct probed_counter_shard), 1 },
		.histograms = { "probed_histograms", "probed_histograms_segments",
				sizeof(struct probed_histogram_shard), 1 },
	};
}

uint32_t array_reserve(struct array *array, uint32_t count, bool in_segments)
{
	const uint32_t first =
		in_segments ? PROBED_SEGMENT_BASE + array->segment_count * PROBED_SEGMENT_ENTRIES
			    : array->base_entry_count;

	if (in_segments)
		array->segment_count += howmany(count, PROBED_SEGMENT_ENTRIES);
	else
		array->base_entry_count += count;
	return first;
}

bool arrays_have_segments(const struct arrays *arrays)
{
	return arrays->rows.segment_count > 0;
}

/* Programs refer to all segment maps or to none, by `has_segments` in their settings. */
static int size_maps(const struct array *array, const struct object *object, bool has_segments)
{
	const int error = bpf_map__set_max_entries(object_find_map(object, array->base_map),
						   array->base_entry_count);
	struct bpf_map *segment_map;

	if (error || !array->segment_map)
		return error;
	segment_map = object_find_map(object, array->segment_map);
	return has_segments ? bpf_map__set_max_entries(segment_map, array->segment_count ?: 1)
			    : bpf_map__set_autocreate(segment_map, false);
}

int arrays_size_maps(struct arrays *arrays, const struct object *object)
{
	const bool has_segments = arrays_have_segments(arrays);

	return size_maps(&arrays->index, object, has_segments)
		?: size_maps(&arrays->rows, object, has_segments)
		?: size_maps(&arrays->counters, object, has_segments)
		?: size_maps(&arrays->histograms, object, has_segments);
}

static int mmap_base(struct array *array, struct object *object)
{
	if (array->segment_count) {
		array->segments = allocate(array->segment_count, sizeof(*array->segments));
		array->segment_map_fd = bpf_map__fd(object_find_map(object, array->segment_map));
	}
	array->base = object_mmap(object, array->base_map);
	return array->base ? 0 : -errno;
}

int arrays_mmap(struct arrays *arrays, struct object *object)
{
	return mmap_base(&arrays->index, object)
		?: mmap_base(&arrays->rows, object)
		?: mmap_base(&arrays->counters, object)
		?: mmap_base(&arrays->histograms, object);
}

static size_t get_segment_size(const struct array *array)
{
	return array->entry_size * PROBED_SEGMENT_ENTRIES;
}

/* The update of a map of maps waits for an RCU grace period, typically some 20 ms. */
static int allocate_segment(struct array *array, uint32_t segment)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	AUTO_CLOSE const int fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, "probed_segment", sizeof(uint32_t),
			       array->entry_size, PROBED_SEGMENT_ENTRIES, &options);
	void *address;
	int error;

	if (fd < 0)
		return fd;
	address = mmap(NULL, get_segment_size(array), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (address == MAP_FAILED)
		return -errno;
	error = bpf_map_update_elem(array->segment_map_fd, &segment, &fd, BPF_ANY);
	if (error) {
		munmap(address, get_segment_size(array));
		return error;
	}
	array->segments[segment] = address;
	array->allocated_segment_count++;
	return 0;
}

int array_allocate_entry(struct array *array, uint32_t index)
{
	if (index < array->base_entry_count || array->segments[PROBED_SEGMENT_OF(index)])
		return 0;
	return allocate_segment(array, PROBED_SEGMENT_OF(index));
}

void *array_get_entry(const struct array *array, uint32_t index)
{
	if (index < array->base_entry_count)
		return array->base + index * array->entry_size;
	return array->segments[PROBED_SEGMENT_OF(index)] +
	       index % PROBED_SEGMENT_ENTRIES * array->entry_size;
}

uint64_t arrays_get_segment_bytes(const struct arrays *arrays)
{
	return arrays->rows.allocated_segment_count * get_segment_size(&arrays->rows) +
	       arrays->counters.allocated_segment_count * get_segment_size(&arrays->counters) +
	       arrays->histograms.allocated_segment_count * get_segment_size(&arrays->histograms);
}

uint64_t arrays_get_max_segment_bytes(const struct arrays *arrays)
{
	return arrays->rows.segment_count * get_segment_size(&arrays->rows) +
	       arrays->counters.segment_count * get_segment_size(&arrays->counters) +
	       arrays->histograms.segment_count * get_segment_size(&arrays->histograms);
}

static void free_segments(struct array *array)
{
	for (uint32_t i = 0; array->segments && i < array->segment_count; i++)
		if (array->segments[i])
			munmap(array->segments[i], get_segment_size(array));
	free(array->segments);
}

void arrays_free(struct arrays *arrays)
{
	free_segments(&arrays->rows);
	free_segments(&arrays->counters);
	free_segments(&arrays->histograms);
}
