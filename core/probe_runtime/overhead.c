// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/overhead.h"

#include "base/memory.h"
#include "base/procfs.h"
#include "model/self_metrics.h"
#include "probe_runtime/probe.h"
#include "probe_runtime/stacks.h"

#include <bpf/bpf.h>
#include <sys/param.h>

static struct program_usage read_program_usage(const struct probe *probe)
{
	struct program_usage usage = { 0 };
	struct bpf_program *program;

	bpf_object__for_each_program(program, probe->object.bpf) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (bpf_program__autoload(program))
			bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
		usage.runs += info.run_cnt;
		usage.ns += info.run_time_ns;
	}
	return usage;
}

void overhead_begin_sample(struct probe *probe)
{
	if (!probe->object.bpf)
		return;
	probe->overhead.before = read_program_usage(probe);
	probe->overhead.window_start = probed_now();
}

/* The sample is extrapolated over the time since the previous sample. */
void overhead_end_sample(struct probe *probe)
{
	struct overhead *const overhead = &probe->overhead;
	const uint64_t now = probed_now();
	struct program_usage after;
	uint64_t since;

	if (!overhead->window_start)
		return;
	after = read_program_usage(probe);
	overhead->sample.runs = after.runs - overhead->before.runs;
	overhead->sample.ns = after.ns - overhead->before.ns;
	overhead->window_ns = MAX(now - overhead->window_start, 1);
	overhead->window_start = 0;
	since = TAKE(overhead->accounted_until, now) ?: probe->attached_at;
	series_ref_set_record(&overhead->series,
			      self_metrics_get_cpu(probe->store, probe->instance->name),
			      (uint64_t)((double)overhead->sample.ns / (double)overhead->window_ns *
					 (double)(now - since)));
}

static int64_t get_map_memory(const struct bpf_map *map)
{
	AUTO_FREE char *path = format_string("/proc/self/fdinfo/%d", bpf_map__fd(map));
	const int64_t charged = procfs_read_number(path, "memlock:");

	/* On older kernels, `memlock` excludes a ring buffer's pages. */
	if (charged >= 0 && bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
		return MAX(charged, bpf_map__max_entries(map));
	return charged;
}

void overhead_measure_memory(struct probe *probe)
{
	const struct bpf_map *map;
	uint64_t memory = arrays_get_segment_bytes(&probe->arrays);

	if (!probe->object.bpf)
		return;
	bpf_object__for_each_map(map, probe->object.bpf) {
		const int64_t bytes = bpf_map__autocreate(map) ? get_map_memory(map) : 0;

		if (bytes < 0)
			return;
		memory += map == object_find_map(&probe->object, "probed_stacks") && bytes
				  ? bytes / stacks_count_clients()
				  : bytes;
	}
	probe->overhead.memory = memory;
	series_ref_set_record(&probe->overhead.series,
			      self_metrics_get_memory(probe->store, probe->instance->name), memory);
}
