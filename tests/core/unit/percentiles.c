// SPDX-License-Identifier: BSD-2-Clause
/* Each output format withholds percentiles once `skipped` exceeds 1% of a histogram's count. */
#include "../../../sinks/csv/row.h"
#include "../../../sinks/statsd/lines.h"
#include "../../../sinks/stdout/formats.h"
#include "../../../sinks/syslog/message.h"
#include "model/store.h"
#include "unit.h"

#include <string.h>

#define SAMPLE_COUNT 200
#define SAMPLE_NS 4000

typedef void format_function(struct probed_text *text, const struct probed_batch *batch);

static void format_json(struct probed_text *text, const struct probed_batch *batch)
{
	json_format_record(text, batch->records[0]);
}

static void format_text(struct probed_text *text, const struct probed_batch *batch)
{
	text_format_interval(text, batch, &(struct style){ 0 });
}

static void format_csv(struct probed_text *text, const struct probed_batch *batch)
{
	struct probed_text scratch = { 0 };

	csv_format_row(text, batch->records[0], &scratch);
	probed_text_free(&scratch);
}

static void format_statsd(struct probed_text *text, const struct probed_batch *batch)
{
	struct statsd_format format = { 0 };

	probed_text_string(&format.prefix, "probed.");
	statsd_format_record(&format, batch->records[0], text);
	statsd_format_free(&format);
}

static void format_syslog(struct probed_text *text, const struct probed_batch *batch)
{
	struct syslog_format format = { .host = "host" };

	syslog_format_record(&format, batch->records[0], text);
	probed_text_free(&format.message);
}

static bool output_contains(format_function *format, uint64_t skipped, const char *part)
{
	const struct probed_series series = { .type = PROBED_HISTOGRAM,
					      .probe = "calls",
					      .name = "latency",
					      .help = "",
					      .unit = "ns",
					      .filter = "" };
	struct store *const store = store_new();
	struct probed_text text = { 0 };
	const struct probed_batch *batch;
	bool is_found;

	for (int i = 0; i < SAMPLE_COUNT; i++)
		accumulator_record(store_get_series(store, &series), SAMPLE_NS);
	store_add_skipped(store, "calls", "latency", skipped);
	store_add_skipped(store, "another_probe", "latency", SAMPLE_COUNT);
	batch = store_end_interval(store, PROBED_SECOND);
	format(&text, batch);
	is_found = memmem(text.data, text.length, part, strlen(part));
	probed_text_free(&text);
	probed_batch_release(batch);
	store_free(store);
	return is_found;
}

static void test_percentiles_are_withheld_past_one_percent_skipped(void **state)
{
	format_function *const formats[] = { format_json, format_text, format_statsd,
					     format_syslog };

	(void)state;
	for (size_t i = 0; i < sizeof(formats) / sizeof(*formats); i++) {
		assert_true(output_contains(formats[i], 2, "p99"));
		assert_false(output_contains(formats[i], 3, "p50"));
		assert_false(output_contains(formats[i], 3, "p99"));
		assert_true(output_contains(formats[i], 3, "count"));
	}
	assert_true(output_contains(format_csv, 2, ",200,800000,3984,3984,3984,4159,"));
	assert_true(output_contains(format_csv, 3, ",200,800000,,,,4159,"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_percentiles_are_withheld_past_one_percent_skipped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
