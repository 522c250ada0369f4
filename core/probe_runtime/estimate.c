// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/estimate.h"

#include "base/memory.h"
#include "probe_runtime/settings.h"

#include <sys/param.h>

/* The size of the kernel's struct htab_elem plus one bucket. */
#define HASH_ENTRY_OVERHEAD 64

static void add_map(struct memory_estimate *estimate, const struct bpf_map *map)
{
	const uint64_t entries = bpf_map__max_entries(map);
	const uint64_t value_size = roundup(bpf_map__value_size(map), 8);
	const uint64_t hash_overhead = roundup(bpf_map__key_size(map), 8) + HASH_ENTRY_OVERHEAD;
	const uint64_t cpus = MAX(libbpf_num_possible_cpus(), 1);
	uint64_t entry_size;

	switch (bpf_map__type(map)) {
	case BPF_MAP_TYPE_RINGBUF:
		entry_size = 1;
		break;
	case BPF_MAP_TYPE_PERCPU_ARRAY:
		entry_size = cpus * value_size;
		break;
	case BPF_MAP_TYPE_HASH:
	case BPF_MAP_TYPE_LRU_HASH:
		entry_size = hash_overhead + value_size;
		break;
	case BPF_MAP_TYPE_PERCPU_HASH:
	case BPF_MAP_TYPE_LRU_PERCPU_HASH:
		entry_size = hash_overhead + cpus * value_size;
		break;
	default:
		entry_size = value_size;
	}
	estimate->max_bytes += entries * entry_size;
	if (!(bpf_map__map_flags(map) & BPF_F_NO_PREALLOC))
		estimate->initial_bytes += entries * entry_size;
}

static void add_maps(struct memory_estimate *estimate, const struct probe *probe)
{
	const struct probed_instance *const instance = probe->instance;
	const bool takes_stacks =
		instance->plugin->flags & PROBED_TAKES_STACKS || instance->common.stacks;
	const struct bpf_map *const stack_ring = object_find_map(&probe->object, "probed_stacks");
	const struct bpf_map *map;

	bpf_object__for_each_map(map, probe->object.bpf)
		if (map != stack_ring || (takes_stacks && !TAKE(estimate->has_stack_ring, true)))
			add_map(estimate, map);
	estimate->max_bytes += arrays_get_max_segment_bytes(&probe->arrays);
	for (uint32_t i = 0; i < PROBED_MAX_METRICS; i++)
		if (probe->tables[i])
			estimate->initial_bytes +=
				table_get_initial_segment_bytes(probe->tables[i]);
}

int estimate_add_probe(struct memory_estimate *estimate, struct probed_instance *instance)
{
	struct probe probe = { .instance = instance };
	int error;

	if (!instance->plugin->bpf)
		return 0;
	error = object_open(&probe.object, instance) ?: settings_size_maps(&probe);
	if (!error)
		add_maps(estimate, &probe);
	for (uint32_t i = 0; i < PROBED_MAX_METRICS; i++)
		table_free(probe.tables[i]);
	object_close(&probe.object);
	return error;
}
