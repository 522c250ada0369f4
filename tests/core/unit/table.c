// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of the series table and its row pool. Heap memory replaces the BPF maps, the tests perform
 * the BPF programs' writes, and the linker redirects probed_now() to a fake clock.
 */
#include "unit.h"

#include "base/memory.h"
#include "probe_runtime/probe.h"
#include "probe_runtime/table.h"

#include <stdlib.h>
#include <string.h>

#define CAPACITY 100 /* spans two words of the live-row bitmap */
#define INTERVAL_NS (10 * PROBED_SECOND)
#define IDLE_NS (300 * PROBED_SECOND)
#define GRACE_NS (100 * PROBED_MS)
#define BUSY_EVENT_COUNT 1000000

enum metric {
	COUNTER,
	TRANSIENT_COUNTER,
	HISTOGRAM,
};

static const struct probed_label_spec labels[] = { { "id", PROBED_LABEL_NUMBER }, { 0 } };

static const struct probed_metric metrics[] = {
	[COUNTER] = { "calls", "", PROBED_COUNTER, 0, "", labels },
	[TRANSIENT_COUNTER] = { "jobs", "", PROBED_COUNTER, PROBED_METRIC_TRANSIENT, "", labels },
	[HISTOGRAM] = { "latency", "", PROBED_HISTOGRAM, 0, "ns", labels },
	{ 0 },
};

static const struct probed_plugin plugin = { .name = "test", .metrics = metrics };

static struct probed_instance instance;
static struct probed_settings settings;
static struct probed_shared shared;
static struct probe probe;
static struct table *table;
static enum metric metric;
static uint64_t fake_time;

uint64_t get_fake_time(void) __asm__("__wrap_probed_now");

uint64_t get_fake_time(void)
{
	return fake_time;
}

static void allocate_array(struct array *array)
{
	const size_t size = array->base_entry_count * array->entry_size;

	assert_int_equal(posix_memalign((void **)&array->base, 64, size), 0);
	memset(array->base, 0, size);
}

static void open_table(enum metric selected_metric)
{
	instance = (struct probed_instance){
		.name = "test",
		.plugin = &plugin,
		.common.max_series = CAPACITY,
	};
	shared = (struct probed_shared){ 0 };
	probe = (struct probe){ .instance = &instance, .store = store_new(), .shared = &shared };
	metric = selected_metric;
	fake_time = PROBED_SECOND;
	store_set_interval(probe.store, INTERVAL_NS);
	arrays_init(&probe.arrays);
	table = table_new(&probe, metric, &settings);
	allocate_array(&probe.arrays.index);
	allocate_array(&probe.arrays.rows);
	allocate_array(&probe.arrays.counters);
	allocate_array(&probe.arrays.histograms);
	assert_int_equal(table_prepare(table), 0);
}

static int close_table(void **state)
{
	table_free(table);
	store_free(probe.store);
	free(probe.arrays.index.base);
	free(probe.arrays.rows.base);
	free(probe.arrays.counters.base);
	free(probe.arrays.histograms.base);
	return 0;
}

static uint64_t *get_index_word(uint32_t index)
{
	return array_get_entry(&probe.arrays.index, index);
}

static struct probed_row *get_row(uint32_t number)
{
	return array_get_entry(&probe.arrays.rows, number);
}

static uint32_t count_free_rows(void)
{
	uint32_t count = 0;

	for (uint32_t number = shared.free_rows[metric]; number; number = get_row(number)->next)
		assert_in_range(++count, 1, CAPACITY);
	return count;
}

/* Does what probed_row_add() does, with `id` as both the label and the index slot. */
static struct probed_row *add_row(uint32_t id)
{
	const struct probed_table_layout *const layout = &settings.tables[metric];
	const uint32_t number = shared.free_rows[metric], bit = number - layout->first_row;
	struct probed_row *const row = get_row(number);

	assert_int_not_equal(number, 0);
	shared.free_rows[metric] = probed_make_free_head(shared.free_rows[metric], row->next);
	row->key = (struct probed_key){ .labels = { id } };
	row->slot = layout->index_base + id;
	*get_index_word(row->slot) = PROBED_INDEX_ENTRY(number, row->shard_ref);
	*get_index_word(layout->bitmap_base + bit / 64) += 1ULL << bit % 64;
	return row;
}

static bool is_indexed(const struct probed_row *row)
{
	return *get_index_word(row->slot);
}

static uint32_t get_shard(uint32_t shard_ref, uint32_t cpu)
{
	return shard_ref / PROBED_MAX_SHARDS + (cpu & shard_ref % PROBED_MAX_SHARDS);
}

/* Adds `count` on each of PROBED_MAX_SHARDS CPUs. */
static void add_on_each_cpu(uint32_t shard_ref, uint64_t count)
{
	for (uint32_t cpu = 0; cpu < PROBED_MAX_SHARDS; cpu++) {
		struct probed_counter_shard *const shard =
			array_get_entry(&probe.arrays.counters, get_shard(shard_ref, cpu));

		shard->value += count;
	}
}

static void drain_after(uint64_t delay_ns)
{
	fake_time += delay_ns;
	table_drain(table, fake_time);
	table_retire_idle(table, fake_time);
}

/* Asserts the series' total, given as the count per CPU. A missing series has a total of 0. */
static void assert_total(const char *id, uint64_t expected_per_cpu)
{
	const struct probed_batch *const batch = store_get_current_totals(probe.store);
	uint64_t total = 0;

	for (size_t i = 0; i < batch->count; i++)
		if (!strcmp(batch->records[i]->series->labels[0].value, id))
			total += batch->records[i]->total;
	probed_batch_release(batch);
	assert_int_equal(total, expected_per_cpu * PROBED_MAX_SHARDS);
}

static void test_full_table_drains_each_row_once(void **state)
{
	open_table(COUNTER);
	assert_int_equal(count_free_rows(), CAPACITY);
	for (uint32_t id = 0; id < CAPACITY; id++)
		add_on_each_cpu(add_row(id)->shard_ref, id + 1);
	assert_int_equal(count_free_rows(), 0);
	add_on_each_cpu(get_row(settings.tables[metric].first_row)->shard_ref, 500);
	drain_after(INTERVAL_NS);
	drain_after(INTERVAL_NS);

	assert_total("other", 500);
	for (uint32_t id = 0; id < CAPACITY; id++) {
		AUTO_FREE char *label = format_string("%u", id);

		assert_total(label, id + 1);
	}
}

static void test_histogram_drain_moves_buckets_and_sum(void **state)
{
	static const struct probed_histogram_shard empty_shard;
	struct probed_histogram_shard *shard;
	const struct probed_histogram *histogram;
	const struct probed_batch *batch;

	open_table(HISTOGRAM);
	shard = array_get_entry(&probe.arrays.histograms, get_shard(add_row(1)->shard_ref, 0));
	shard->buckets[0] = 2;
	shard->buckets[PROBED_SCALE_LAST] = 3;
	shard->sum = 12345;
	drain_after(INTERVAL_NS);
	batch = store_end_interval(probe.store, INTERVAL_NS);

	assert_memory_equal(shard, &empty_shard, sizeof(*shard));
	assert_int_equal(batch->count, 1);
	histogram = batch->records[0]->histogram;
	assert_int_equal(histogram->count, 5);
	assert_int_equal(histogram->sum_ns, 12345);
	assert_int_equal(histogram->bucket_count, 2);
	assert_int_equal(histogram->buckets[1].index, PROBED_SCALE_LAST);
	assert_int_equal(histogram->buckets[1].count, 3);
	probed_batch_release(batch);
}

static void test_resharding_keeps_writes_to_previous_shards(void **state)
{
	const __u64 *const cache_slot = &shared.lookup_cache[COUNTER][PROBED_LOOKUP_CACHE_SLOT(7)];
	const struct probed_row *row;
	uint32_t home_ref, set_ref;

	open_table(COUNTER);
	row = add_row(7);
	home_ref = row->shard_ref;
	add_on_each_cpu(home_ref, BUSY_EVENT_COUNT);
	drain_after(INTERVAL_NS);
	set_ref = row->shard_ref;
	assert_int_not_equal(set_ref, home_ref);
	assert_int_equal(*get_index_word(row->slot) >> 32, set_ref);
	assert_int_equal(*cache_slot, 7ULL << 32 | set_ref);

	/* A running program may still use the shard_ref that it read before each switch. */
	add_on_each_cpu(home_ref, 1);
	add_on_each_cpu(set_ref, 10);
	drain_after(INTERVAL_NS);
	assert_int_equal(row->shard_ref, home_ref);
	assert_int_equal(*cache_slot, 0);
	drain_after(GRACE_NS - 1);
	add_on_each_cpu(set_ref, 100);
	drain_after(1);
	assert_total("7", BUSY_EVENT_COUNT + 111);
}

static void test_idle_row_is_freed_only_after_grace_period(void **state)
{
	const struct probed_row *row;

	open_table(TRANSIENT_COUNTER);
	row = add_row(1);
	add_on_each_cpu(row->shard_ref, 1);
	drain_after(INTERVAL_NS);
	drain_after(IDLE_NS - 1);
	assert_true(is_indexed(row));
	drain_after(1);
	assert_false(is_indexed(row));
	drain_after(GRACE_NS - 1);
	assert_int_equal(count_free_rows(), CAPACITY - 1);

	/* A program that found the row before its retirement writes late. */
	add_on_each_cpu(row->shard_ref, 10);
	drain_after(1);
	assert_int_equal(count_free_rows(), CAPACITY);
	assert_ptr_equal(add_row(2), row);
	add_on_each_cpu(row->shard_ref, 100);
	drain_after(INTERVAL_NS);
	assert_total("1", 11);
	assert_total("2", 100);
}

static void test_non_transient_row_is_never_retired(void **state)
{
	const struct probed_row *row;

	open_table(COUNTER);
	row = add_row(1);
	for (int i = 0; i < 3; i++)
		drain_after(IDLE_NS);
	assert_true(is_indexed(row));
}

static void test_replenish_frees_idle_rows_and_keeps_active_row(void **state)
{
	const struct probed_row *active_row;
	uint64_t round_count = 0;

	open_table(TRANSIENT_COUNTER);
	for (uint32_t id = 1; id < 80; id++)
		add_on_each_cpu(add_row(id)->shard_ref, 1);
	/* This row is in the bitmap's second word, so the last drain must skip the freed rows. */
	active_row = add_row(0);
	do {
		assert_in_range(++round_count, 1, 10);
		add_on_each_cpu(active_row->shard_ref, 1);
		fake_time += TABLE_REPLENISH_PERIOD_NS;
	} while (table_replenish(table, fake_time));
	add_on_each_cpu(active_row->shard_ref, 100);
	drain_after(INTERVAL_NS);

	assert_true(is_indexed(active_row));
	assert_int_equal(count_free_rows(), CAPACITY - 1);
	assert_total("0", round_count + 100);
	assert_total("1", 1);
}

#define TABLE_TEST(name) cmocka_unit_test_teardown(name, close_table)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TABLE_TEST(test_full_table_drains_each_row_once),
		TABLE_TEST(test_histogram_drain_moves_buckets_and_sum),
		TABLE_TEST(test_resharding_keeps_writes_to_previous_shards),
		TABLE_TEST(test_idle_row_is_freed_only_after_grace_period),
		TABLE_TEST(test_non_transient_row_is_never_retired),
		TABLE_TEST(test_replenish_frees_idle_rows_and_keeps_active_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
