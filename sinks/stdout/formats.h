/* SPDX-License-Identifier: BSD-2-Clause */
/* The text and JSON formats. Each function appends complete lines. */
#ifndef STDOUT_FORMATS_H
#define STDOUT_FORMATS_H

#include <probed/plugin.h>

struct style {
	uint64_t top; /* series shown for each metric; 0 for all */
	bool colour;
};

void json_format_record(struct probed_text *out, const struct probed_record *record);

void text_format_event(struct probed_text *out, const struct probed_record *event,
		       const struct style *style);
void text_format_interval(struct probed_text *out, const struct probed_batch *batch,
			  const struct style *style);

/* Appends a bar chart with power-of-two rows, and a note if `histogram` is bimodal. */
void text_format_bars(struct probed_text *out, const struct probed_histogram *histogram,
		      const struct style *style);

enum colour {
	BOLD = 1,
	DIM = 2,
	RED = 31,
	YELLOW = 33,
	CYAN = 36,
	PLAIN = 0
};

static inline void set_colour(struct probed_text *out, const struct style *style,
			      enum colour colour)
{
	if (style->colour)
		probed_text_printf(out, "\033[%dm", colour);
}

#endif
