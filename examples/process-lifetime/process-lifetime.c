// SPDX-License-Identifier: BSD-2-Clause
#include <probed/plugin.h>

static const struct probed_metric metrics[] = {
	{
		.name = "process_lifetime",
		.help = "Time from a process's fork to the exit of its last thread.",
		.type = PROBED_HISTOGRAM,
		.labels = PROBED_LABELS({ "end", PROBED_LABEL_NAME,
					  .names = PROBED_NAMES("ok", "failed", "killed") }),
	},
	{ 0 },
};

PROBED_PROBE("process-lifetime", .summary = "How long processes live", .flags = PROBED_PER_TASK,
	     .metrics = metrics);
