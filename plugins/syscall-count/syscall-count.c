// SPDX-License-Identifier: BSD-2-Clause
#include "../common/syscall_hooks.h"

#include <probed/plugin.h>

static const struct probed_option options[] = { PROBED_SYSCALLS_OPTION, { 0 } };

static const struct probed_metric metrics[] = {
	{
		.name = "syscall_calls",
		.help = "Syscalls entered.",
		.type = PROBED_COUNTER,
		.labels = PROBED_LABELS(PROBED_SYSCALL_LABELS),
	},
	{ 0 },
};

static int count_open(struct probed_instance *self)
{
	const bool use_classic = can_skip_programs() && has_classic_tracepoints();

	probed_skip_program(self, use_classic ? "count_syscall" : "count_classic");
	return 0;
}

PROBED_PROBE("syscall-count", .summary = "How often each syscall is made", .flags = PROBED_PER_TASK,
	     .options = options, .metrics = metrics, .open = count_open);
