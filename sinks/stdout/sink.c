// SPDX-License-Identifier: BSD-2-Clause
#include "formats.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum format {
	TEXT,
	JSON
};

struct output {
	unsigned int format;
	struct style style;
	struct probed_text line, chunk;
	size_t pending_count; /* records in a partially written chunk */
};

static const struct probed_option options[] = {
	{
		.name = "format",
		.help = "Text for people, or one JSON object a line with every series.",
		.type = PROBED_OPTION_CHOICE,
		.choices = PROBED_NAMES("text", "json"),
		.fallback = "text",
		.field = PROBED_FIELD(struct output, format),
	},
	{
		.name = "top",
		.help = "In text, how many of each metric's busiest series to show; 0 for all.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "5",
		.field = PROBED_FIELD(struct output, style.top),
	},
	{ 0 },
};

static int stdout_open(struct probed_instance *self)
{
	struct output *const output = probed_state(self);
	const char *const no_color = getenv("NO_COLOR"), *const terminal = getenv("TERM");

	output->style.colour = isatty(STDOUT_FILENO) && !(no_color && *no_color) &&
			       !(terminal && !strcmp(terminal, "dumb"));
	return 0;
}

static int flush_chunk(struct probed_instance *self, struct output *output)
{
	const int error = probed_text_flush(&output->chunk, STDOUT_FILENO);

	if (error)
		return probed_fail(self, error, "cannot write: %s", strerror(-error));
	output->pending_count = 0;
	return 0;
}

/*
 * output->chunk holds the records from *done to `end`. After a partial write, the records count as
 * done and the remainder is written later.
 */
static int write_chunk(struct probed_instance *self, size_t *done, size_t end)
{
	struct output *const output = probed_state(self);
	const size_t length = output->chunk.length;
	const int error = flush_chunk(self, output);

	if (error && output->chunk.length == length) {
		probed_text_truncate(&output->chunk, 0);
		return error;
	}
	output->pending_count = error ? end - *done : 0;
	*done = end;
	return error;
}

/*
 * Writes chunks of at most PIPE_BUF bytes, which are atomic on a pipe, so neither another writer
 * nor an early exit splits a line.
 */
static size_t write_lines(struct probed_instance *self, const struct probed_batch *batch)
{
	struct output *const output = probed_state(self);
	struct probed_text *const line = &output->line;
	size_t done = 0;

	for (size_t i = 0; i < batch->count; i++) {
		probed_text_truncate(line, 0);
		if (output->format == JSON)
			json_format_record(line, batch->records[i]);
		else
			text_format_event(line, batch->records[i], &output->style);
		if (output->chunk.length + line->length > PIPE_BUF && write_chunk(self, &done, i))
			return done;
		probed_text_bytes(&output->chunk, line->data, line->length);
	}
	write_chunk(self, &done, batch->count);
	return done;
}

static ssize_t stdout_write(struct probed_instance *self, const struct probed_batch *batch)
{
	struct output *const output = probed_state(self);
	const int error = flush_chunk(self, output);
	size_t done = 0;

	if (error)
		return error;
	if (output->format == JSON || !batch->interval_ns)
		return (ssize_t)write_lines(self, batch);
	text_format_interval(&output->chunk, batch, &output->style);
	write_chunk(self, &done, batch->count);
	return (ssize_t)done;
}

static void stdout_finish(struct probed_instance *self)
{
	const struct output *const output = probed_state(self);

	probed_drop(self, output->pending_count);
}

static void stdout_close(struct probed_instance *self)
{
	struct output *const output = probed_state(self);

	probed_text_free(&output->line);
	probed_text_free(&output->chunk);
}

PROBED_SINK("stdout", .summary = "Text for people or JSON lines, on standard output",
	    .state_size = sizeof(struct output), .options = options, .open = stdout_open,
	    .write = stdout_write, .finish = stdout_finish, .close = stdout_close);
