// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the store's totals, and that the queue preserves totals for a slow sink. */
#include "base/memory.h"
#include "model/batch.h"
#include "model/store.h"
#include "sink_runtime/queue.h"
#include "unit.h"

#include <string.h>

#define SERIES 20
#define INTERVAL 1000

static struct probed_series make_series(enum probed_type type, const struct probed_label *label)
{
	return (struct probed_series){ .type = type,
				       .probe = "p",
				       .name = probed_type_names[type],
				       .help = "",
				       .unit = "",
				       .label_count = 1,
				       .labels = label };
}

static void record_value(struct store *store, enum probed_type type, const char *who,
			 uint64_t value)
{
	const struct probed_label label = { "who", who };
	const struct probed_series series = make_series(type, &label);

	accumulator_record(store_get_series(store, &series), value);
}

static void test_record_has_delta_and_total(void **state)
{
	struct store *const store = store_new();
	const struct probed_batch *first, *second;

	record_value(store, PROBED_HISTOGRAM, "\xff", 100);
	first = store_end_interval(store, INTERVAL);
	record_value(store, PROBED_HISTOGRAM, "\xff", 5000);
	second = store_end_interval(store, INTERVAL);
	store_free(store);

	assert_int_equal(first->records[0]->total_histogram->sum_ns, 100);
	assert_int_equal(second->count, 1);
	assert_string_equal(second->records[0]->series->labels[0].value, "\\xff");
	assert_int_equal(second->records[0]->histogram->sum_ns, 5000);
	assert_int_equal(second->records[0]->total_histogram->sum_ns, 5100);
	assert_int_equal(second->records[0]->total, 2);
	probed_batch_release(first);
	probed_batch_release(second);
}

static uint64_t consume_batch(const struct probed_batch *batch, uint64_t actual[][SERIES])
{
	const uint64_t interval = batch->interval_ns;

	for (size_t i = 0; i < batch->count; i++) {
		const struct probed_record *const entry = batch->records[i];

		actual[entry->series->type][entry->series->labels[0].value[0] - 'a'] +=
			entry->histogram ? entry->histogram->sum_ns : entry->value;
	}
	probed_batch_release(batch);
	return interval;
}

/* Stack series are removed after each interval, so merging also covers removed series. */
static void test_slow_reader_gets_all_counts_and_intervals(void **state)
{
	static const enum probed_type types[] = { PROBED_COUNTER, PROBED_HISTOGRAM, PROBED_STACK };
	uint64_t expected[PROBED_STACK + 1][SERIES] = { 0 },
					 actual[PROBED_STACK + 1][SERIES] = { 0 };
	struct store *const store = store_new();
	struct queue queue = QUEUE_INIT;
	uint64_t seed = 5, covered = 0;

	for (int round = 0; round < 2000; round++) {
		for (int i = 0; i < 5; i++) {
			const enum probed_type type =
				types[get_next_random(&seed) % ARRAY_SIZE(types)];
			const uint64_t who = get_next_random(&seed) % SERIES,
				       value = 1 + get_random_magnitude(&seed, 40);

			record_value(store, type, (char[]){ (char)('a' + who), '\0' }, value);
			expected[type][who] += value;
		}
		assert_int_equal(queue_push(&queue, store_end_interval(store, INTERVAL)), 0);
		assert_in_range(queue.intervals, 1, QUEUE_MAX_INTERVALS);
		if (get_next_random(&seed) % 7 == 0)
			covered += consume_batch(queue_pop(&queue), actual);
	}
	for (const struct probed_batch *batch; (batch = queue_pop(&queue));)
		covered += consume_batch(batch, actual);
	assert_memory_equal(actual, expected, sizeof(expected));
	assert_int_equal(covered, 2000 * INTERVAL);
	store_free(store);
}

static void test_events_over_queue_limit_are_counted(void **state)
{
	const struct probed_label label = { "who", "a" };
	const struct probed_series series = make_series(PROBED_EVENT, &label);
	struct store *const store = store_new();
	struct queue queue = QUEUE_INIT;
	uint64_t dropped = 0, kept = 0;

	for (int i = 0; i < QUEUE_MAX_EVENTS + 100; i++) {
		store_add_event(store, &series, 1, 1);
		dropped += queue_push(&queue, store_take_events(store));
	}
	for (const struct probed_batch *batch; (batch = queue_pop(&queue));
	     probed_batch_release(batch))
		kept += batch->count;
	assert_int_equal(kept, QUEUE_MAX_EVENTS);
	assert_int_equal(dropped, 100);
	store_free(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_record_has_delta_and_total),
		cmocka_unit_test(test_slow_reader_gets_all_counts_and_intervals),
		cmocka_unit_test(test_events_over_queue_limit_are_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
