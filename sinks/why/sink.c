// SPDX-License-Identifier: BSD-2-Clause
#include "diagnosis.h"

#include <unistd.h>

enum format {
	TEXT,
	JSON
};

struct why {
	unsigned int format;
	bool quiet;
};

static const struct probed_option options[] = {
	{
		.name = "format",
		.help = "Text for people, or one JSON object for each interval.",
		.type = PROBED_OPTION_CHOICE,
		.choices = PROBED_NAMES("text", "json"),
		.fallback = "text",
		.field = PROBED_FIELD(struct why, format),
	},
	{
		.name = "quiet",
		.help = "Say nothing of an interval in which nothing was wrong.",
		.type = PROBED_OPTION_BOOL,
		.field = PROBED_FIELD(struct why, quiet),
	},
	{ 0 },
};

static ssize_t why_write(struct probed_instance *self, const struct probed_batch *batch)
{
	const struct why *const why = probed_state(self);
	struct probed_text text = { 0 };
	struct diagnosis diagnosis;
	int error = 0;

	diagnose(&diagnosis, batch);
	if (diagnosis.finding_count || !why->quiet) {
		(why->format == JSON ? report_json : report_text)(&text, &diagnosis);
		error = probed_text_write(&text, STDOUT_FILENO);
	}
	diagnosis_free(&diagnosis);
	probed_text_free(&text);
	return error ? probed_fail(self, error, "cannot write: %s", strerror(-error))
		     : (ssize_t)batch->count;
}

PROBED_SINK("why", .summary = "Ranks the causes of slow bursts, on standard output",
	    .types = 1 << PROBED_COUNTER | 1 << PROBED_HISTOGRAM | 1 << PROBED_STACK,
	    .state_size = sizeof(struct why), .options = options, .write = why_write);
