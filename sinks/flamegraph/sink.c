// SPDX-License-Identifier: BSD-2-Clause
#include "archive.h"

#include <string.h>

/* Saves are spaced by this multiple of their duration, which limits writing to 0.5% of the time. */
#define SAVE_DELAY_FACTOR 200

struct flamegraph {
	const char *path;
	uint64_t window, keep;

	struct profile profile;
	uint64_t length;	/* elapsed duration of the current window */
	uint64_t unsaved_count; /* records added since the last save */
	uint64_t next_save_at;
	int error; /* result of the last save */
};

static const struct probed_option options[] = {
	{
		.name = "path",
		.help = "The directory, which gets a subdirectory for each window and the link \"latest\".",
		.type = PROBED_OPTION_STRING,
		.flags = PROBED_OPTION_REQUIRED,
		.field = PROBED_FIELD(struct flamegraph, path),
	},
	{
		.name = "window",
		.help = "How much time one set of files covers, rounded to whole intervals.",
		.type = PROBED_OPTION_DURATION,
		.fallback = "10m",
		.min = 10 * PROBED_MS,
		.field = PROBED_FIELD(struct flamegraph, window),
	},
	{
		.name = "keep",
		.help = "How many windows to keep; older ones are deleted.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "24",
		.min = 1,
		.field = PROBED_FIELD(struct flamegraph, keep),
	},
	{ 0 },
};

static int report_error(struct probed_instance *self, int error)
{
	const struct flamegraph *const sink = probed_state(self);

	return error ? probed_fail(self, error, "cannot write in %s: %s", sink->path,
				   strerror(-error))
		     : 0;
}

static int flamegraph_open(struct probed_instance *self)
{
	const struct flamegraph *const sink = probed_state(self);

	return report_error(self, archive_check(sink->path));
}

static void save_profile(struct probed_instance *self)
{
	struct flamegraph *const sink = probed_state(self);
	const uint64_t start = probed_now();

	if (!sink->unsaved_count)
		return;
	profile_number_symbols(&sink->profile);
	sink->error = archive_store(sink->path, &sink->profile, sink->keep);
	if (!report_error(self, sink->error))
		sink->unsaved_count = 0;
	sink->next_save_at = start + (probed_now() - start) * SAVE_DELAY_FACTOR;
}

/*
 * If saving fails, the window is extended, so that no data is lost once the disk is writable again.
 */
static ssize_t flamegraph_write(struct probed_instance *self, const struct probed_batch *batch)
{
	struct flamegraph *const sink = probed_state(self);
	bool is_window_complete;

	for (size_t i = 0; i < batch->count; i++)
		profile_add(&sink->profile, batch->records[i]);
	sink->unsaved_count += batch->count;
	if (!sink->length)
		sink->profile.start_ns = batch->time_ns - batch->interval_ns;
	sink->length += batch->interval_ns;
	sink->profile.end_ns = sink->profile.start_ns + sink->length;

	/* Round to the nearest interval, because interval lengths vary slightly. */
	is_window_complete = sink->length + batch->interval_ns / 2 >= sink->window;
	if (is_window_complete || probed_now() >= sink->next_save_at)
		save_profile(self);
	else
		report_error(self, sink->error); /* otherwise the core treats the outage as ended */
	if (is_window_complete && !sink->unsaved_count) {
		profile_clear(&sink->profile);
		sink->length = 0;
	}
	return (ssize_t)batch->count;
}

static void flamegraph_finish(struct probed_instance *self)
{
	const struct flamegraph *const sink = probed_state(self);

	save_profile(self);
	probed_drop(self, sink->unsaved_count);
}

static void flamegraph_close(struct probed_instance *self)
{
	struct flamegraph *const sink = probed_state(self);

	profile_clear(&sink->profile);
}

PROBED_SINK("flamegraph", .summary = "Stacks as folded text, pprof and an interactive page",
	    .flags = PROBED_BUFFERS_RECORDS, .types = 1 << PROBED_STACK,
	    .state_size = sizeof(struct flamegraph), .options = options, .open = flamegraph_open,
	    .write = flamegraph_write, .finish = flamegraph_finish, .close = flamegraph_close);
