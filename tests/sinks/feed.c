// SPDX-License-Identifier: BSD-2-Clause
/* An unprivileged probe that emits the values that a test specifies. */
#include "feed.h"

#include <errno.h>
#include <fcntl.h>
#include <probed/plugin.h>
#include <stdio.h>
#include <unistd.h>

struct feed {
	const char *path;
	int fd;
	off_t offset;
};

static void execute_command(struct probed_instance *self, const struct feed_command *order)
{
	static const struct probed_frame frames[] = { { "main", "" }, { "=work;\"x\"", "" } };
	char who[sizeof(order->who) + 10];
	struct probed_sample sample = {
		.metric = order->metric,
		.label_count = 1,
		.labels = &(struct probed_label){ "who", order->series ? who : order->who },
		.frame_count = order->metric == FEED_STACKS ? 2 : 0,
		.frames = frames,
	};

	for (uint32_t series = 0; series < (order->series ?: 1); series++) {
		snprintf(who, sizeof(who), "%s%u", order->who, series);
		for (uint32_t i = 0; i < (order->times ?: 1); i++) {
			sample.value = order->value + i * order->step;
			probed_emit(self, &sample);
		}
	}
}

static void feed_collect(struct probed_instance *self)
{
	struct feed *const feed = probed_state(self);
	struct feed_command order;

	while (pread(feed->fd, &order, sizeof(order), feed->offset) == sizeof(order)) {
		execute_command(self, &order);
		order.completed_at = probed_now();
		feed->offset += pwrite(feed->fd, &order, sizeof(order), feed->offset);
	}
}

static int feed_open(struct probed_instance *self)
{
	struct feed *const feed = probed_state(self);

	feed->fd = open(feed->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return feed->fd < 0 ? -errno : 0;
}

static void feed_close(struct probed_instance *self)
{
	const struct feed *const feed = probed_state(self);

	close(feed->fd);
}

static const struct probed_option options[] = {
	{ "path", "The command file.", PROBED_OPTION_STRING, PROBED_OPTION_REQUIRED,
	  .field = PROBED_FIELD(struct feed, path) },
	{ 0 },
};

static const struct probed_metric metrics[] = {
	[FEED_CALLS] = { "calls", "Calls.", PROBED_COUNTER },
	[FEED_DEPTH] = { "depth", "A depth.", PROBED_GAUGE, .unit = "bytes" },
	[FEED_LATENCY] = { "latency", "A latency.", PROBED_HISTOGRAM },
	[FEED_HICCUP] = { "hiccup", "A hiccup.", PROBED_EVENT, .unit = "ns" },
	[FEED_STACKS] = { "stacks", "Stacks.", PROBED_STACK, .unit = "ns" },
	{ 0 },
};

PROBED_PLUGIN(PROBED_KIND_PROBE, "feed", .state_size = sizeof(struct feed), .options = options,
	      .metrics = metrics, .open = feed_open, .collect = feed_collect, .close = feed_close);
