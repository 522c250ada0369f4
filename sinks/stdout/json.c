// SPDX-License-Identifier: BSD-2-Clause
#include "formats.h"

#include <probed/json.h>

static void add_histogram(struct probed_json *json, const struct probed_histogram *histogram)
{
	struct probed_statistic statistics[PROBED_MAX_STATISTICS];
	const size_t count = probed_histogram_summarize(histogram, statistics);

	for (size_t i = 0; i < count; i++)
		probed_json_add_number(json, statistics[i].name, statistics[i].value);
	probed_text_json_buckets(probed_json_begin_value(json, "buckets"), histogram);
}

void json_format_record(struct probed_text *out, const struct probed_record *record)
{
	const struct probed_series *const series = record->series;
	struct probed_json json = { out };

	probed_json_begin_object(&json, NULL);
	probed_json_add_time(&json, "time", record->time_ns);
	probed_json_add_string(&json, "probe", series->probe);
	probed_json_add_string(&json, "type", probed_type_names[series->type]);
	probed_json_add_string(&json, "name", series->name);
	probed_text_json_labels(probed_json_begin_value(&json, "labels"), series);
	probed_json_add_string(&json, "unit", series->unit);
	probed_json_add_number(&json, "interval_ns", record->interval_ns);
	if (record->histogram)
		add_histogram(&json, record->histogram);
	else
		probed_json_add_number(&json, "value", record->value);
	if (series->frame_count || series->type == PROBED_STACK)
		probed_json_add_frames(&json, "frames", series);
	probed_json_end_object(&json);
	probed_text_char(out, '\n');
}
