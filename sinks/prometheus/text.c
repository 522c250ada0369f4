// SPDX-License-Identifier: BSD-2-Clause
/* The text format, version 0.0.4, with classic histograms. */
#include "exposition.h"

#include <string.h>

static void add_escaped(struct probed_text *text, const char *string, const char *special)
{
	for (;;) {
		const size_t plain = strcspn(string, special);

		probed_text_bytes(text, string, plain);
		string += plain;
		if (!*string)
			return;
		probed_text_char(text, '\\');
		probed_text_bytes(text, *string == '\n' ? "n" : string, 1);
		string++;
	}
}

static void add_family(struct exposition *exposition, const struct probed_series *series,
		       struct probed_text *text)
{
	struct probed_text *const family = &exposition->family;

	probed_text_truncate(family, 0);
	format_family_name(family, series);
	probed_text_printf(text, "# HELP %s ", family->data);
	add_escaped(text, series->help, "\\\n");
	probed_text_printf(text, "\n# TYPE %s %s\n", family->data, probed_type_names[series->type]);
}

static void add_label_value(struct exposition *exposition, const char *value)
{
	probed_text_truncate(&exposition->scratch, 0);
	format_label_value(&exposition->scratch, value);
	probed_text_string(&exposition->labels, "=\"");
	add_escaped(&exposition->labels, exposition->scratch.data, "\\\n\"");
	probed_text_char(&exposition->labels, '"');
}

/* Formats the labels into exposition->labels, without the closing brace. */
static void format_labels(struct exposition *exposition, const struct probed_series *series)
{
	probed_text_truncate(&exposition->labels, 0);
	probed_text_string(&exposition->labels, "{probe");
	add_label_value(exposition, series->probe);
	for (size_t i = 0; i < series->label_count; i++) {
		probed_text_char(&exposition->labels, ',');
		format_label_name(&exposition->labels, series->labels[i].name);
		add_label_value(exposition, series->labels[i].value);
	}
}

static void start_line(const struct exposition *exposition, const char *suffix,
		       struct probed_text *text)
{
	probed_text_bytes(text, exposition->family.data, exposition->family.length);
	probed_text_string(text, suffix);
	probed_text_bytes(text, exposition->labels.data, exposition->labels.length);
}

static void end_line(struct probed_text *text, uint64_t value, bool duration)
{
	probed_text_string(text, "} ");
	if (duration) {
		/*
		 * Adding PROBED_SECOND zero-pads the fraction; the decimal point then overwrites
		 * the leading 1.
		 */
		probed_text_number(text, value / PROBED_SECOND);
		probed_text_number(text, PROBED_SECOND + value % PROBED_SECOND);
		text->data[text->length - strlen("1000000000")] = '.';
	} else {
		probed_text_number(text, value);
	}
	probed_text_char(text, '\n');
}

/*
 * Bucket lines dominate a scrape and most repeat the previous count, so the line's prefix and
 * suffix are cached in `parts`.
 */
static void add_buckets(struct exposition *exposition, const struct probed_histogram *histogram,
			struct probed_text *text)
{
	const struct classic_edges *const classic = exposition->classic;
	struct probed_text *const parts = &exposition->scratch;
	uint64_t counts[PROBED_BUCKETS];

	classic_compute_counts(classic, histogram, counts);
	probed_text_truncate(parts, 0);
	start_line(exposition, "_bucket", parts);
	probed_text_string(parts, ",le=");
	const size_t start = parts->length;

	for (size_t i = 0; i < classic->count; i++) {
		const struct classic_edge *const edge = &classic->edges[i];

		if (!i || counts[i] != counts[i - 1]) {
			probed_text_truncate(parts, start);
			end_line(parts, counts[i], false);
		}
		char *line = probed_text_extend(text, parts->length + edge->length);

		line = mempcpy(mempcpy(line, parts->data, start), edge->formatted, edge->length);
		memcpy(line, parts->data + start, parts->length - start);
	}
}

static void add_histogram(struct exposition *exposition, const struct probed_histogram *histogram,
			  struct probed_text *text)
{
	add_buckets(exposition, histogram, text);
	start_line(exposition, "_bucket", text);
	probed_text_string(text, ",le=\"+Inf\"");
	end_line(text, histogram->count, false);
	start_line(exposition, "_sum", text);
	end_line(text, histogram->sum_ns, true);
	start_line(exposition, "_count", text);
	end_line(text, histogram->count, false);
}

static void append_record(struct exposition *exposition, struct probed_text *text)
{
	const struct probed_record *const record = exposition->records[exposition->next];
	const struct probed_series *const series = record->series;

	if (exposition_is_family_start(exposition, exposition->next++))
		add_family(exposition, series, text);
	format_labels(exposition, series);
	if (series->type == PROBED_HISTOGRAM) {
		add_histogram(exposition, record->total_histogram, text);
	} else {
		start_line(exposition, "", text);
		end_line(text, record->total, sample_is_duration(series));
	}
}

const struct exposition_format exposition_text = {
	.content_type = "text/plain; version=0.0.4; charset=utf-8",
	.append = append_record,
};
