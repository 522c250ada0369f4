// SPDX-License-Identifier: BSD-2-Clause
#include "../common/syscall_hooks.h"

#include <probed/plugin.h>

static const struct probed_option options[] = { PROBED_SYSCALLS_OPTION, { 0 } };

static const struct probed_metric metrics[] = {
	{
		.name = "syscall_latency",
		.help = "Time from a syscall's entry to its return.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_BIASED_BY_SKIPS,
		.labels = PROBED_LABELS(PROBED_SYSCALL_LABELS),
	},
	{
		.name = "syscall_errors",
		.help = "Syscalls that failed, or that a signal interrupted.",
		.type = PROBED_COUNTER,
		.labels = PROBED_LABELS(PROBED_SYSCALL_LABELS,
					{ "errno", PROBED_LABEL_ERRNO, .word = 1 }),
	},
	{
		.name = "syscall_in_flight_slow",
		.help = "Syscalls that have not returned after slower_than.",
		.type = PROBED_GAUGE,
		.labels = PROBED_LABELS(PROBED_SYSCALL_LABELS),
		.scan = "syscall_scan",
	},
	{ 0 },
};

static int latency_open(struct probed_instance *self)
{
	const bool can_skip = can_skip_programs();
	const bool use_classic = can_skip && has_classic_tracepoints();

	probed_skip_program(self, use_classic ? "syscall_enter" : "enter_classic");
	probed_skip_program(self, use_classic ? "syscall_exit" : "exit_classic");
	if (!can_skip || use_classic)
		probed_skip_program(self, "discard_on_skip");
	return 0;
}

PROBED_PROBE("syscall-latency", .summary = "How long each syscall takes, and how it fails",
	     .flags = PROBED_PER_TASK | PROBED_TIMES_TASKS | PROBED_RUNS_IN_TASK,
	     .options = options, .metrics = metrics, .open = latency_open);
