// SPDX-License-Identifier: BSD-2-Clause
#include "memory-stall/memory-stall.h"

#include "../common/resume.h"

#include <probed/plugin.h>

struct memory_stall {
	struct bpf_link *kprobe;
};

static const char *const kind_names[] = {
	[STALL_DIRECT_RECLAIM] = "direct_reclaim",
	[STALL_CGROUP_RECLAIM] = "cgroup_reclaim",
	[STALL_COMPACTION] = "compaction",
	[STALL_DIRTY_THROTTLE] = "dirty_throttle",
	NULL,
};

static const struct probed_metric metrics[] = {
	[MEMORY_STALL] = {
		.name = "memory_stall",
		.help = "Time that a task spent in reclaim or compaction, or was throttled.",
		.type = PROBED_HISTOGRAM,
		.labels = PROBED_LABELS({ "kind", PROBED_LABEL_NAME, .names = kind_names }),
		.series = STALL_KIND_COUNT,
	},
	{ 0 },
};

static int memory_stall_open(struct probed_instance *self)
{
	return resume_select_program(self, probed_has_event_stacks(self));
}

static int memory_stall_start(struct probed_instance *self)
{
	struct memory_stall *const state = probed_state(self);

	return resume_attach_kprobe(self, &state->kprobe);
}

static void memory_stall_close(struct probed_instance *self)
{
	const struct memory_stall *const state = probed_state(self);

	bpf_link__destroy(state->kprobe);
}

PROBED_PROBE("memory-stall", .summary = "How long tasks wait for memory, by kind of stall",
	     .flags = PROBED_PER_TASK | PROBED_TIMES_TASKS | PROBED_RUNS_IN_TASK,
	     .state_size = sizeof(struct memory_stall), .metrics = metrics,
	     .open = memory_stall_open, .start = memory_stall_start, .close = memory_stall_close);
