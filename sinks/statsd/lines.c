// SPDX-License-Identifier: BSD-2-Clause
/*
 * Formats a record as statsd lines. The default output uses only |c and |g, which all common
 * servers interpret identically.
 */
#include "lines.h"

#include "name.h"

#include <math.h>
#include <string.h>

/* collectd truncates names to 127 bytes, and the longest suffix is 17 bytes. */
#define NAME_LIMIT 110
/* Datadog truncates a tag, including its key, to 200 characters. */
#define TAG_VALUE_LIMIT 160

static const struct dialect {
	const char *first, *next, *assign;
	const char *plain; /* characters allowed besides letters, digits, '-' and '_' */
} dialects[] = {
	[STATSD_DOGSTATSD] = { "|#", ",", ":", "./" },
	[STATSD_INFLUX] = { ",", ",", "=", "./" },
	[STATSD_GRAPHITE] = { ";", ";", "=", "." },
};

/*
 * Empty labels are omitted, so two series of a metric can have equal values under different label
 * names. For each metric and label count, only the first list of names seen may be omitted.
 * format->schemas holds one line for each such list.
 */
static bool can_omit_label_names(struct statsd_format *format, const struct probed_series *series)
{
	struct probed_text *const schema = &format->schema;

	probed_text_truncate(schema, 0);
	probed_text_char(schema, '\n');
	probed_text_bytes(schema, format->name.data, format->name.length);
	probed_text_char(schema, ' ');
	probed_text_number(schema, series->label_count);
	probed_text_char(schema, ' ');

	const size_t key_length = schema->length;
	const char *const known =
		format->schemas.data ? strstr(format->schemas.data, schema->data) : 0;

	for (size_t i = 0; i < series->label_count; i++) {
		probed_text_string(schema, series->labels[i].name);
		probed_text_char(schema, ' ');
	}
	if (!known)
		probed_text_bytes(&format->schemas, schema->data, schema->length);
	return !known ||
	       !strncmp(known + key_length, schema->data + key_length, schema->length - key_length);
}

static void append_labels_to_name(struct statsd_format *format, const struct probed_series *series)
{
	const bool omit_names = can_omit_label_names(format, series);

	for (size_t i = 0; i < series->label_count; i++) {
		probed_text_char(&format->name, '.');
		if (!omit_names) {
			statsd_escape(&format->name, series->labels[i].name, "");
			probed_text_string(&format->name, "___");
		}
		statsd_escape(&format->name, series->labels[i].value, "");
	}
}

static void format_tags(struct statsd_format *format, const struct probed_series *series)
{
	const struct dialect *const dialect = &dialects[format->tags];
	struct probed_text *const tags = &format->labels;

	for (size_t i = 0; i < series->label_count; i++) {
		probed_text_string(tags, i ? dialect->next : dialect->first);
		statsd_escape(tags, series->labels[i].name, "");
		probed_text_string(tags, dialect->assign);

		const size_t start = tags->length;

		statsd_escape(tags, series->labels[i].value, dialect->plain);
		statsd_shorten(tags, start, TAG_VALUE_LIMIT);
	}
}

/* Formats the name and labels that all lines of `series` share. */
static void format_series(struct statsd_format *format, const struct probed_series *series)
{
	probed_text_truncate(&format->name, 0);
	probed_text_truncate(&format->labels, 0);
	probed_text_bytes(&format->name, format->prefix.data, format->prefix.length);
	statsd_escape(&format->name, series->probe, "");
	probed_text_char(&format->name, '.');
	statsd_escape(&format->name, series->name, "");
	if (format->tags == STATSD_NO_TAGS)
		append_labels_to_name(format, series);
	else
		format_tags(format, series);
	statsd_shorten(&format->name, 0, NAME_LIMIT);
}

static void add_name(const struct statsd_format *format, const char *suffix,
		     struct probed_text *text)
{
	probed_text_bytes(text, format->name.data, format->name.length);
	probed_text_string(text, suffix);
}

static void add_value(const struct statsd_format *format, uint64_t value, const char *type,
		      struct probed_text *text)
{
	if (format->tags == STATSD_INFLUX || format->tags == STATSD_GRAPHITE)
		probed_text_bytes(text, format->labels.data, format->labels.length);
	probed_text_char(text, ':');
	probed_text_number(text, value);
	probed_text_string(text, type);
}

static void end_line(const struct statsd_format *format, struct probed_text *text)
{
	if (format->tags == STATSD_DOGSTATSD)
		probed_text_bytes(text, format->labels.data, format->labels.length);
	probed_text_char(text, '\n');
}

static void add_line(const struct statsd_format *format, const char *suffix, uint64_t value,
		     const char *type, struct probed_text *text)
{
	add_name(format, suffix, text);
	add_value(format, value, type, text);
	end_line(format, text);
}

static void add_bucket_counter(const struct statsd_format *format,
			       const struct probed_bucket *bucket, struct probed_text *text)
{
	add_name(format, ".bin_", text);
	if (bucket->index == PROBED_BUCKETS - 1)
		probed_text_string(text, "inf");
	else
		probed_text_number(text, probed_bucket_edge(bucket->index));
	add_value(format, bucket->count, "|c", text);
	end_line(format, text);
}

/*
 * Datadog weights a sample by 1/rate, truncated, which yields 92 for the double nearest to 1/93.
 * The rate is therefore biased slightly low. The rate has no exponent, because some servers cannot
 * parse exponents.
 */
static void add_weighted_sample(const struct statsd_format *format,
				const struct probed_bucket *bucket, struct probed_text *text)
{
	const double weight = (double)bucket->count;

	add_name(format, ".distribution_ns", text);
	add_value(format, probed_bucket_middle(bucket->index), "|d", text);
	if (bucket->count > 1)
		probed_text_printf(text, "|@%.*f", 8 + 2 * (int)log10(weight),
				   1 / (weight + 0.001));
	end_line(format, text);
}

static void add_histogram(const struct statsd_format *format,
			  const struct probed_histogram *histogram, struct probed_text *text)
{
	add_line(format, ".count", histogram->count, "|c", text);
	add_line(format, ".sum_ns", histogram->sum_ns, "|c", text);
	if (!histogram->count)
		return;
	if (probed_histogram_has_percentiles(histogram)) {
		add_line(format, ".p50_ns", probed_histogram_percentile(histogram, 50), "|g", text);
		add_line(format, ".p90_ns", probed_histogram_percentile(histogram, 90), "|g", text);
		add_line(format, ".p99_ns", probed_histogram_percentile(histogram, 99), "|g", text);
	}
	add_line(format, ".max_ns", probed_histogram_max(histogram), "|g", text);
	for (size_t i = 0; i < histogram->bucket_count; i++) {
		if (format->buckets)
			add_bucket_counter(format, &histogram->buckets[i], text);
		if (format->distributions)
			add_weighted_sample(format, &histogram->buckets[i], text);
	}
}

void statsd_format_record(struct statsd_format *format, const struct probed_record *record,
			  struct probed_text *text)
{
	const enum probed_type type = record->series->type;

	format_series(format, record->series);
	if (type == PROBED_HISTOGRAM)
		add_histogram(format, record->histogram, text);
	else
		add_line(format, "", record->value, type == PROBED_GAUGE ? "|g" : "|c", text);
}

void statsd_format_free(struct statsd_format *format)
{
	probed_text_free(&format->prefix);
	probed_text_free(&format->name);
	probed_text_free(&format->labels);
	probed_text_free(&format->schemas);
	probed_text_free(&format->schema);
}
