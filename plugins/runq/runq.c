// SPDX-License-Identifier: BSD-2-Clause
#include "runq/runq.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <probed/plugin.h>
#include <probed/types.h>

struct runq {
	bool blame;
};

static const struct probed_option options[] = {
	{
		.name = "blame",
		.help = "Charge each wait to whoever held the CPU during it, or to a CPU quota.",
		.type = PROBED_OPTION_BOOL,
		.field = PROBED_FIELD(struct runq, blame),
	},
	{ 0 },
};

static const char *const causes[] = {
	[BLAME_NEIGHBOUR] = "neighbour", [BLAME_SELF] = "self",	      [BLAME_QUOTA] = "quota",
	[BLAME_IDLE] = "idle",		 [BLAME_UNKNOWN] = "unknown", NULL,
};

static const struct probed_label_spec blame_labels[] = {
	{ "cause", PROBED_LABEL_NAME, BLAME_CAUSE, .names = causes },
	{ "culprit", PROBED_LABEL_TEXT, BLAME_CULPRIT, .size = PROBED_COMM_SIZE },
	{ "culprit_cgroup", PROBED_LABEL_CGROUP, BLAME_CGROUP },
	{ 0 },
};

static const struct probed_metric metrics[] = {
	[RUNQ_WAIT] = {
		.name = "runq_wait",
		.help = "Time from becoming runnable, by wake-up or preemption, to getting a CPU.",
		.type = PROBED_HISTOGRAM,
	},
	[RUNQ_BLAME] = {
		.name = "runq_blame",
		.help = "The time in runq_wait, by who or what kept the CPU from the task.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_TRANSIENT,
		.unit = "ns",
		.labels = blame_labels,
		.when = "blame",
	},
	[RUNQ_IN_FLIGHT_SLOW] = {
		.name = "runq_in_flight_slow",
		.help = "Tasks that are still waiting for a CPU after slower_than.",
		.type = PROBED_GAUGE,
		.scan = "runq_scan",
	},
	{ 0 },
};

static int runq_open(struct probed_instance *self)
{
	const struct runq *const runq = probed_state(self);
	struct bpf_map *const histories = probed_find_map(self, "histories");
	const int cpus = libbpf_num_possible_cpus();

	if (!runq->blame) {
		probed_skip_program(self, "blame_switch");
		probed_skip_program(self, "blame_migrate");
		return 0;
	}
	probed_skip_program(self, "runq_switch");
	if (!histories)
		return -ENOENT;
	return cpus < 0 ? cpus : bpf_map__set_max_entries(histories, cpus);
}

PROBED_PROBE("runq", .summary = "How long runnable tasks wait for a CPU, and for whom",
	     .flags = PROBED_PER_TASK | PROBED_TIMES_TASKS | PROBED_NAMES_CGROUPS,
	     .state_size = sizeof(struct runq), .options = options, .metrics = metrics,
	     .open = runq_open);
