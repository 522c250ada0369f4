// SPDX-License-Identifier: BSD-2-Clause
/*
 * Formats a record as an RFC 4180 row, escaped so that a spreadsheet evaluates no cell as a
 * formula.
 */
#include "row.h"

#include <ctype.h>
#include <probed/json.h>
#include <string.h>

/*
 * In locales whose list separator is a semicolon, a spreadsheet splits cells at each semicolon,
 * even inside quotes. Semicolons are therefore written as the JSON escape \u003b.
 */
static void add_escaped(struct probed_text *text, const char *string)
{
	for (;;) {
		const size_t plain_length = strcspn(string, "\";");

		probed_text_bytes(text, string, plain_length);
		string += plain_length;
		if (!*string)
			return;
		probed_text_string(text, *string++ == '"' ? "\"\"" : "\\u003b");
	}
}

static void add_text_cell(struct probed_text *text, const char *value)
{
	const bool is_safe = !*value || isalnum((unsigned char)*value);

	probed_text_char(text, ',');
	if (is_safe && !strpbrk(value, ",;\"\r\n")) {
		probed_text_string(text, value);
		return;
	}
	probed_text_string(text, is_safe ? "\"" : "\"'");
	add_escaped(text, value);
	probed_text_char(text, '"');
}

static void add_number_cell(struct probed_text *text, uint64_t number)
{
	probed_text_char(text, ',');
	probed_text_number(text, number);
}

/* The format has no frames column, so a stack's frames are stored in the labels object. */
static void add_labels(struct probed_text *text, const struct probed_series *series,
		       struct probed_text *scratch)
{
	struct probed_json json = { scratch };

	probed_text_truncate(scratch, 0);
	probed_json_begin_object(&json, NULL);
	probed_json_add_labels(&json, series);
	if (series->frame_count || series->type == PROBED_STACK)
		probed_json_add_frames(&json, "frames", series);
	probed_json_end_object(&json);
	probed_text_string(text, ",\"");
	add_escaped(text, scratch->data);
	probed_text_char(text, '"');
}

static void add_histogram(struct probed_text *text, const struct probed_histogram *histogram)
{
	add_number_cell(text, histogram->count);
	add_number_cell(text, histogram->sum_ns);
	if (probed_histogram_has_percentiles(histogram)) {
		add_number_cell(text, probed_histogram_percentile(histogram, 50));
		add_number_cell(text, probed_histogram_percentile(histogram, 90));
		add_number_cell(text, probed_histogram_percentile(histogram, 99));
	} else {
		probed_text_string(text, ",,,");
	}
	add_number_cell(text, probed_histogram_max(histogram));
	probed_text_string(text, ",\"");
	probed_text_json_buckets(text, histogram);
	probed_text_char(text, '"');
}

void csv_format_row(struct probed_text *text, const struct probed_record *record,
		    struct probed_text *scratch)
{
	const struct probed_series *const series = record->series;

	probed_text_time(text, record->time_ns);
	add_text_cell(text, series->probe);
	add_text_cell(text, probed_type_names[series->type]);
	add_text_cell(text, series->name);
	add_labels(text, series, scratch);
	add_text_cell(text, series->unit);
	add_number_cell(text, record->interval_ns);
	if (series->type == PROBED_HISTOGRAM) {
		probed_text_char(text, ',');
		add_histogram(text, record->histogram);
	} else {
		add_number_cell(text, record->value);
		probed_text_string(text, ",,,,,,,");
	}
	probed_text_string(text, CSV_END_OF_ROW);
}
