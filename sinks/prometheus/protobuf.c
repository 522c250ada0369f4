// SPDX-License-Identifier: BSD-2-Clause
/*
 * The protobuf format, with native histograms. Each histogram also includes classic buckets, for
 * servers that request protobuf but do not store native histograms.
 */
#include "exposition.h"
#include "metrics.pb-c.h"

#include <string.h>

#define NATIVE_SCHEMA 3

struct histogram_message {
	Prom__Histogram message;
	Prom__Bucket classic[PROBED_BUCKETS], *classic_pointers[PROBED_BUCKETS];
	Prom__Span spans[PROBED_BUCKETS], *span_pointers[PROBED_BUCKETS];
	int64_t deltas[PROBED_BUCKETS];
};

static double convert_to_seconds(uint64_t ns)
{
	return (double)ns / PROBED_SECOND;
}

/* Concatenated protobuf messages parse as one message, with their repeated fields merged. */
static void add_packed(struct probed_text *text, const Prom__Family *family)
{
	uint8_t *const buffer = probed_text_extend(text, prom__family__get_packed_size(family));

	prom__family__pack(family, buffer);
}

static void fill_classic(struct histogram_message *out, const struct classic_edges *classic,
			 const struct probed_histogram *histogram)
{
	uint64_t counts[PROBED_BUCKETS];

	classic_compute_counts(classic, histogram, counts);
	for (size_t i = 0; i < classic->count; i++) {
		out->classic[i] = (Prom__Bucket)PROM__BUCKET__INIT;
		out->classic[i].cumulative_count = counts[i];
		out->classic[i].upper_bound = classic->edges[i].seconds;
		out->classic_pointers[i] = &out->classic[i];
	}
	out->message.classic = out->classic_pointers;
	out->message.n_classic = classic->count;
}

/*
 * Each run of consecutive buckets is a span, offset from the previous span. Counts are
 * delta-encoded.
 */
static void fill_native(struct histogram_message *out, const struct probed_histogram *histogram)
{
	Prom__Histogram *const message = &out->message;
	Prom__Span *span = NULL;
	int32_t span_end = 0;
	uint64_t previous = 0;

	message->spans = out->span_pointers;
	message->deltas = out->deltas;
	for (size_t i = 0; i < histogram->bucket_count; i++) {
		const struct probed_bucket *const bucket = &histogram->buckets[i];
		const int32_t index = (int32_t)bucket->index + PROBED_BUCKET_NATIVE;

		if (!bucket->index) {
			message->zero_count = bucket->count;
			continue;
		}
		if (!span || index != span_end) {
			span = &out->spans[message->n_spans];
			*span = (Prom__Span)PROM__SPAN__INIT;
			span->offset = index - span_end;
			message->spans[message->n_spans++] = span;
		}
		span->length++;
		span_end = index + 1;
		message->deltas[message->n_deltas++] = (int64_t)(bucket->count - previous);
		previous = bucket->count;
	}
}

static Prom__Histogram *fill_histogram(struct histogram_message *out,
				       const struct classic_edges *classic,
				       const struct probed_histogram *histogram)
{
	out->message = (Prom__Histogram)PROM__HISTOGRAM__INIT;
	out->message.count = histogram->count;
	out->message.sum = convert_to_seconds(histogram->sum_ns);
	out->message.schema = NATIVE_SCHEMA;
	out->message.zero_threshold = classic->edges[0].seconds;
	fill_classic(out, classic, histogram);
	fill_native(out, histogram);
	return &out->message;
}

/*
 * `labels` must hold series->label_count + 1 entries, the first for the probe. The entries point
 * into `strings`.
 */
static void fill_labels(Prom__Label *labels, const struct probed_series *series,
			struct probed_text *strings)
{
	probed_text_truncate(strings, 0);
	probed_text_bytes(strings, "probe", sizeof("probe"));
	format_label_value(strings, series->probe);
	for (size_t i = 0; i < series->label_count; i++) {
		probed_text_char(strings, '\0');
		format_label_name(strings, series->labels[i].name);
		probed_text_char(strings, '\0');
		format_label_value(strings, series->labels[i].value);
	}

	char *next = strings->data;

	for (size_t i = 0; i <= series->label_count; i++) {
		labels[i] = (Prom__Label)PROM__LABEL__INIT;
		labels[i].name = next;
		labels[i].value = strchr(next, '\0') + 1;
		next = strchr(labels[i].value, '\0') + 1;
	}
}

static void add_metric(struct exposition *exposition, const struct probed_record *record)
{
	const struct probed_series *const series = record->series;
	Prom__Label labels[series->label_count + 1], *label_pointers[series->label_count + 1];
	Prom__Family family = PROM__FAMILY__INIT;
	Prom__Metric metric = PROM__METRIC__INIT;
	Prom__Value value = PROM__VALUE__INIT;
	struct histogram_message histogram;

	fill_labels(labels, series, &exposition->labels);
	for (size_t i = 0; i <= series->label_count; i++)
		label_pointers[i] = &labels[i];
	metric.labels = label_pointers;
	metric.n_labels = series->label_count + 1;

	value.value = sample_is_duration(series) ? convert_to_seconds(record->total)
						 : (double)record->total;
	if (series->type == PROBED_HISTOGRAM)
		metric.histogram =
			fill_histogram(&histogram, exposition->classic, record->total_histogram);
	else if (series->type == PROBED_GAUGE)
		metric.gauge = &value;
	else
		metric.counter = &value;

	family.metrics = (Prom__Metric *[]){ &metric };
	family.n_metrics = 1;
	add_packed(&exposition->scratch, &family);
}

static void add_description(struct exposition *exposition, const struct probed_series *series)
{
	static const Prom__Family__Type types[] = {
		[PROBED_COUNTER] = PROM__FAMILY__TYPE__COUNTER,
		[PROBED_GAUGE] = PROM__FAMILY__TYPE__GAUGE,
		[PROBED_HISTOGRAM] = PROM__FAMILY__TYPE__HISTOGRAM,
	};
	Prom__Family family = PROM__FAMILY__INIT;

	probed_text_truncate(&exposition->family, 0);
	format_family_name(&exposition->family, series);
	family.name = exposition->family.data;
	family.help = (char *)series->help;
	family.has_type = true;
	family.type = types[series->type];
	add_packed(&exposition->scratch, &family);
}

static void add_varint(struct probed_text *text, size_t number)
{
	for (; number >= 0x80; number >>= 7)
		probed_text_char(text, (char)(number | 0x80));
	probed_text_char(text, (char)number);
}

static void append_family(struct exposition *exposition, struct probed_text *text)
{
	struct probed_text *const family = &exposition->scratch;

	probed_text_truncate(family, 0);
	add_description(exposition, exposition->records[exposition->next]->series);
	do
		add_metric(exposition, exposition->records[exposition->next++]);
	while (exposition->next < exposition->count &&
	       !exposition_is_family_start(exposition, exposition->next));
	add_varint(text, family->length);
	probed_text_bytes(text, family->data, family->length);
}

const struct exposition_format exposition_protobuf = {
	.content_type = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; "
			"encoding=delimited",
	.append = append_family,
};
