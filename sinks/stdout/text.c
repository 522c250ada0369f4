// SPDX-License-Identifier: BSD-2-Clause
#include "formats.h"

#include <probed/frames.h>
#include <stdlib.h>
#include <string.h>

/* Only this many frames, starting at the leaf, are printed. */
#define MAX_FRAMES 24

static void add_frames(struct probed_text *out, const struct probed_series *series,
		       const struct style *style)
{
	const char *const interpreter = probed_find_interpreter(series);
	bool is_user_leaf_shown = false;

	for (size_t remaining = series->frame_count, shown = 0; remaining; remaining--) {
		const struct probed_frame *const frame = &series->frames[remaining - 1];

		if (is_user_leaf_shown && probed_is_interpreter_frame(frame, interpreter))
			continue;
		is_user_leaf_shown |= frame->kind != PROBED_FRAME_KERNEL;
		if (shown == MAX_FRAMES) {
			probed_text_printf(out, "      ... and %zu more frames\n", remaining);
			break;
		}
		probed_text_string(out, shown++ ? "      <- " : "      ");
		set_colour(out, style, frame->kind == PROBED_FRAME_KERNEL ? DIM : PLAIN);
		probed_text_printable(out, frame->name);
		probed_text_string(out, frame->kind == PROBED_FRAME_KERNEL ? " [k]" : "");
		set_colour(out, style, PLAIN);
		probed_text_char(out, '\n');
	}
}

void text_format_event(struct probed_text *out, const struct probed_record *event,
		       const struct style *style)
{
	const struct probed_series *const series = event->series;

	probed_text_time(out, event->time_ns);
	probed_text_printf(out, " %s: %s ", series->probe, series->name);
	set_colour(out, style, RED);
	probed_text_quantity(out, event->value, series->unit);
	set_colour(out, style, PLAIN);
	probed_text_labels(out, series);
	probed_text_char(out, '\n');
	add_frames(out, series, style);
}

static void add_duration(struct probed_text *out, const char *name, uint64_t ns)
{
	probed_text_printf(out, "  %s ", name);
	probed_text_quantity(out, ns, "ns");
}

static void add_histogram(struct probed_text *out, const struct probed_record *record,
			  const struct style *style)
{
	const struct probed_histogram *const histogram = record->histogram;

	if (record->series->label_count) {
		probed_text_char(out, ' ');
		set_colour(out, style, BOLD);
		probed_text_labels(out, record->series);
		set_colour(out, style, PLAIN);
	}
	probed_text_string(out, "  count ");
	probed_text_quantity(out, histogram->count, "");
	if (probed_histogram_has_percentiles(histogram)) {
		add_duration(out, "p50", probed_histogram_percentile(histogram, 50));
		add_duration(out, "p90", probed_histogram_percentile(histogram, 90));
		add_duration(out, "p99", probed_histogram_percentile(histogram, 99));
	} else {
		probed_text_string(out, "  percentiles withheld");
	}
	add_duration(out, "max", probed_histogram_max(histogram));
	add_duration(out, "total", histogram->sum_ns);
	probed_text_char(out, '\n');
	text_format_bars(out, histogram, style);
}

static void add_value(struct probed_text *out, const struct probed_record *record,
		      const struct style *style)
{
	const size_t start = out->length;

	probed_text_string(out, "  ");
	probed_text_quantity(out, record->value, record->series->unit);
	if (record->series->label_count) {
		const int width = (int)(out->length - start) - !!strstr(out->data + start, "µ");

		probed_text_printf(out, "%*s", width < 14 ? 14 - width : 0, "");
		probed_text_labels(out, record->series);
	}
	probed_text_char(out, '\n');
	add_frames(out, record->series, style);
}

static int compare_metrics(const struct probed_record *a, const struct probed_record *b)
{
	return strcmp(a->series->probe, b->series->probe)
		       ?: strcmp(a->series->name, b->series->name);
}

/* Orders records by probe, then metric, then descending value. */
static int compare_records(const void *left, const void *right)
{
	const struct probed_record *const a = *(const struct probed_record *const *)left;
	const struct probed_record *const b = *(const struct probed_record *const *)right;

	if (a->value == b->value)
		return compare_metrics(a, b) ?: a->series->id < b->series->id ? -1 : 1;
	return compare_metrics(a, b) ?: a->value > b->value ? -1 : 1;
}

static void add_metric(struct probed_text *out, const struct probed_record *const *records,
		       size_t count, const struct style *style)
{
	const struct probed_series *const series = records[0]->series;
	const size_t shown = style->top && style->top < count ? style->top : count;
	uint64_t omitted_total = 0;

	probed_text_char(out, '\n');
	set_colour(out, style, BOLD);
	probed_text_printf(out, "%s: %s", series->probe, series->name);
	set_colour(out, style, PLAIN);
	probed_text_char(out, '\n');
	for (size_t i = 0; i < count; i++) {
		if (i >= shown)
			omitted_total += records[i]->value;
		else if (records[i]->histogram)
			add_histogram(out, records[i], style);
		else
			add_value(out, records[i], style);
	}
	if (shown == count)
		return;
	probed_text_printf(out, "  ... and %zu more series, together ", count - shown);
	probed_text_quantity(out, omitted_total,
			     series->type == PROBED_HISTOGRAM ? "" : series->unit);
	probed_text_char(out, '\n');
}

void text_format_interval(struct probed_text *out, const struct probed_batch *batch,
			  const struct style *style)
{
	const struct probed_record **records;
	size_t first = 0;

	if (!batch->count)
		return;
	records = probed_allocate(batch->count, sizeof(void *));
	memcpy(records, batch->records, batch->count * sizeof(void *));
	qsort(records, batch->count, sizeof(void *), compare_records);

	set_colour(out, style, BOLD);
	probed_text_string(out, "=== ");
	probed_text_time(out, batch->time_ns);
	probed_text_string(out, ", the last ");
	probed_text_quantity(out, batch->interval_ns, "ns");
	set_colour(out, style, PLAIN);
	probed_text_char(out, '\n');
	for (size_t i = 1; i <= batch->count; i++) {
		if (i == batch->count || compare_metrics(records[first], records[i]) != 0) {
			add_metric(out, records + first, i - first, style);
			first = i;
		}
	}
	probed_text_char(out, '\n');
	free(records);
}
