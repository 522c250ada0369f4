// SPDX-License-Identifier: BSD-2-Clause
#include <probed/plugin.h>

struct softirq {
	bool wait;
};

static const struct probed_option options[] = {
	{
		.name = "wait",
		.help = "Also time each softirq from being raised to running.",
		.type = PROBED_OPTION_BOOL,
		.field = PROBED_FIELD(struct softirq, wait),
	},
	{ 0 },
};

static const char *const vectors[] = {
	"hi",	   "timer", "net_tx",  "net_rx", "block", "irq_poll",
	"tasklet", "sched", "hrtimer", "rcu",	 NULL,
};

#define VECTORS (sizeof(vectors) / sizeof(vectors[0]) - 1)

static const struct probed_label_spec labels[] = {
	{ "vector", PROBED_LABEL_NAME, .names = vectors },
	{ 0 },
};

static const struct probed_metric metrics[] = {
	{
		.name = "softirq_run",
		.help = "Time that a softirq's handler ran, hard interrupts included.",
		.type = PROBED_HISTOGRAM,
		.labels = labels,
		.series = VECTORS,
	},
	{
		.name = "softirq_wait",
		.help = "Time from the first raise of a softirq until its handler ran.",
		.type = PROBED_HISTOGRAM,
		.labels = labels,
		.series = VECTORS,
		.when = "wait",
	},
	{ 0 },
};

static int softirq_open(struct probed_instance *self)
{
	const struct softirq *const softirq = probed_state(self);

	if (!softirq->wait)
		probed_skip_program(self, "softirq_raise");
	return 0;
}

PROBED_PROBE("softirq", .summary = "How long softirqs run and wait",
	     .state_size = sizeof(struct softirq), .options = options, .metrics = metrics,
	     .open = softirq_open);
