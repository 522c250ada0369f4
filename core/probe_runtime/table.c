// SPDX-License-Identifier: BSD-2-Clause
/*
 * Drains the kernel's rows of one metric into the store.
 *
 * Each cell is read and cleared with one atomic exchange. The kernel's adds are atomic too, so no
 * update is lost, no previous copy is needed to compute deltas, and a reused row starts at zero.
 */
#include "probe_runtime/table.h"

#include "base/memory.h"
#include "probe_runtime/labels.h"
#include "probe_runtime/row_pool.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/param.h>

/*
 * A row is sharded once it has BUSY_RATE events per second and 2/SHARD_SETS of its table's events.
 */
#define BUSY_RATE 1000
#define SHARD_SETS 64

/* A program that found a row or shard set just before its removal finishes within this time. */
#define GRACE_NS (100 * PROBED_MS)

#define IDLE_NS (300 * PROBED_SECOND)
#define IDLE_INTERVALS 3

/*
 * An interval may add `max_series` series to the store per TURNOVER_PERIOD_NS of its duration,
 * capped at MAX_TURNOVERS periods and MAX_NEW_SERIES series.
 */
#define TURNOVER_PERIOD_NS (10 * PROBED_SECOND)
#define MAX_TURNOVERS 64
#define MAX_NEW_SERIES 262144

/* Delays the drains of a large table in proportion to its rows, to bound their CPU time. */
#define DRAIN_DELAY_PER_ROW_NS (2 * PROBED_US)

/* The kernel wakes the daemon after adding an eighth of a table's rows, or of a segment's. */
#define WAKEUPS_PER_TABLE 8

/* Row 0 of a table holds the `other` series. */
struct row {
	struct series_accumulator *accumulator, *slow;
	uint64_t events;      /* in the last drain */
	uint64_t last_active; /* the last drain at which the row was new or had events */
	uint64_t retired;     /* when the row was removed from the index, or 0 */
	uint64_t unsharded;   /* when the kernel was redirected away from `shards`, or 0 */
	uint32_t shards;      /* the first shard of the row's set, or 0 */
};

struct table {
	struct probe *probe;
	const struct probed_metric *metric;
	struct row_pool pool;
	struct table *overflow; /* NULL without `by`, and in an overflow table */
	uint32_t shard_count, free_set_count;
	uint32_t free_sets[SHARD_SETS];
	uint32_t retired_row_count;
	uint64_t new_series_count; /* added to the store in this interval */
	uint64_t last_drain, last_new_row;
	int growth_error;
	struct row rows[];
};

static uint32_t compute_log2_ceiling(uint64_t value)
{
	return value > 1 ? 64 - __builtin_clzll(value - 1) : 0;
}

static uint32_t count_cpus(void)
{
	return MAX(libbpf_num_possible_cpus(), 1);
}

/* Returns how many rows `metric` can need with the labels in `by`, or 0 if that is unknown. */
static uint64_t count_needed_rows(const struct probed_metric *metric, uint64_t by)
{
	const uint64_t known = metric->labels[0].name ? metric->series : 1;

	if (!known || by & ~PROBED_BY_CPU)
		return 0;
	/* CPUs that race to create the same series each hold a row temporarily. */
	return known * (by ? count_cpus() : 1) + MIN(count_cpus(), PROBED_MAX_SHARDS);
}

static struct table *create_table(struct probe *probe, const struct probed_metric *metric,
				  uint32_t id, uint32_t series_count,
				  struct probed_settings *settings)
{
	struct table *const table =
		allocate(1, sizeof(*table) + (series_count + 1) * sizeof(struct row));
	struct array *const shards = metric->type == PROBED_HISTOGRAM ? &probe->arrays.histograms
								      : &probe->arrays.counters;

	table->probe = probe;
	table->metric = metric;
	table->shard_count = MIN(1U << compute_log2_ceiling(count_cpus()), PROBED_MAX_SHARDS);
	row_pool_init(&table->pool, probe, id, shards, series_count);
	settings->tables[id] = table->pool.layout;
	while (table->free_set_count < MIN(table->pool.row_count, SHARD_SETS))
		table->free_sets[table->free_set_count++] =
			array_reserve(shards, table->shard_count, false);
	return table;
}

struct table *table_new(struct probe *probe, uint32_t metric, struct probed_settings *settings)
{
	const struct probed_metric *const spec = &probe->instance->plugin->metrics[metric];
	const struct common_options *const common = &probe->instance->common;
	const uint64_t needed = count_needed_rows(spec, common->by) ?: common->max_series;
	const uint64_t overflow_needed = count_needed_rows(spec, 0) ?: OVERFLOW_SERIES;
	struct table *const table =
		create_table(probe, spec, metric, MIN(needed, common->max_series), settings);

	if (common->by)
		table->overflow =
			create_table(probe, spec, PROBED_OVERFLOW_TABLE(metric),
				     MIN(overflow_needed, PROBED_SEGMENT_ENTRIES), settings);
	settings->metrics[metric].rows =
		spec->type == PROBED_HISTOGRAM ? PROBED_ROWS_HISTOGRAMS : PROBED_ROWS_COUNTERS;
	return table;
}

static bool is_overflow_table(const struct table *table)
{
	return table->pool.table_id >= PROBED_OVERFLOW_TABLE(0);
}

static uint32_t get_capacity(const struct table *table)
{
	return table->pool.row_count - 1;
}

static bool can_retire_rows(const struct table *table)
{
	return table->metric->flags & PROBED_METRIC_TRANSIENT || table->overflow;
}

bool table_is_dynamic(const struct table *table)
{
	return can_retire_rows(table) || get_capacity(table) > PROBED_SEGMENT_ENTRIES;
}

static struct probed_row *get_kernel_row(const struct table *table, uint32_t i)
{
	return row_pool_get_row(&table->pool, i);
}

static uint32_t get_home_shard(const struct table *table, uint32_t i)
{
	return row_pool_get_home_shard(&table->pool, i);
}

static __u64 *get_cache_slot(const struct table *table, uint32_t i)
{
	const uint64_t label = get_kernel_row(table, i)->key.labels[0];

	return &table->probe->shared
			->lookup_cache[table->pool.table_id][PROBED_LOOKUP_CACHE_SLOT(label)];
}

static bool has_lookup_cache(const struct table *table)
{
	return !table->probe->instance->common.by;
}

/* Does nothing unless the row's key is one 32-bit label and its cache slot is free. */
static void add_to_lookup_cache(const struct table *table, uint32_t i)
{
	const struct probed_row *const row = get_kernel_row(table, i);
	const struct probed_key short_key = { .labels = { (uint32_t)row->key.labels[0] } };
	__u64 *const slot = get_cache_slot(table, i);

	if (i && !memcmp(&row->key, &short_key, sizeof(short_key)) && !*slot)
		__atomic_store_n(slot, short_key.labels[0] << 32 | row->shard_ref,
				 __ATOMIC_RELAXED);
}

static void remove_from_lookup_cache(const struct table *table, uint32_t i)
{
	__u64 *const slot = get_cache_slot(table, i);

	if ((uint32_t)*slot == get_kernel_row(table, i)->shard_ref)
		__atomic_store_n(slot, 0, __ATOMIC_RELAXED);
}

static void request_wakeup(const struct table *table)
{
	if (table_is_dynamic(table))
		row_pool_request_wakeup(&table->pool,
					howmany(MIN(get_capacity(table), PROBED_SEGMENT_ENTRIES),
						WAKEUPS_PER_TABLE));
}

uint64_t table_get_initial_segment_bytes(const struct table *table)
{
	const uint64_t row_size = sizeof(struct probed_row) + table->pool.shards->entry_size;

	return get_capacity(table) > PROBED_SEGMENT_ENTRIES ? PROBED_SEGMENT_ENTRIES * row_size : 0;
}

int table_prepare(struct table *table)
{
	int error = 0;

	for (; table && !error; table = table->overflow) {
		table->last_drain = probed_now();
		request_wakeup(table);
		error = row_pool_grow(&table->pool);
	}
	return error;
}

/* The load avoids taking exclusive ownership of an empty cache line from the CPU that writes it. */
static uint64_t read_and_clear_cell(__u64 *cell)
{
	return __atomic_load_n(cell, __ATOMIC_RELAXED)
		       ? __atomic_exchange_n(cell, 0, __ATOMIC_ACQ_REL)
		       : 0;
}

/* A counter's value is stored in `samples.sum_ns`. */
struct drain_result {
	struct dense_histogram samples;
	uint64_t slow;
};

static void drain_histogram_shard(struct probed_histogram_shard *shard, struct drain_result *result)
{
	uint64_t count = 0;

	result->slow += read_and_clear_cell(&shard->slow);
	for (uint32_t bucket = 0; bucket < PROBED_BUCKETS; bucket++) {
		const uint64_t taken = read_and_clear_cell(&shard->buckets[bucket]);

		result->samples.buckets[bucket] += taken;
		count += taken;
	}
	result->samples.count += count;
	if (count)
		result->samples.sum_ns += read_and_clear_cell(&shard->sum);
}

static void drain_shard(const struct table *table, uint32_t shard, struct drain_result *result)
{
	void *const cells = array_get_entry(table->pool.shards, shard);

	if (table->metric->type == PROBED_HISTOGRAM)
		drain_histogram_shard(cells, result);
	else
		result->samples.sum_ns +=
			read_and_clear_cell(&((struct probed_counter_shard *)cells)->value);
}

static struct series_accumulator *hold_series(const struct table *table,
					      const struct probed_series *draft)
{
	struct series_accumulator *const accumulator = store_get_series(table->probe->store, draft);

	accumulator_set_linger_limit(accumulator, table->probe->instance->common.max_series);
	return accumulator_hold(accumulator);
}

static void hold_row_series(struct table *table, uint32_t i, uint64_t now)
{
	struct probe *const probe = table->probe;
	struct row *const row = &table->rows[i];
	AUTO(series_builder_free) struct series_builder draft;
	AUTO_FREE char *slow_name = NULL;

	series_builder_init_row(&draft, probe, table->metric,
				i ? &get_kernel_row(table, i)->key : NULL);
	if (is_overflow_table(table))
		series_builder_erase_by_labels(&draft);
	row->accumulator = hold_series(table, &draft.series);
	table->new_series_count += accumulator_get_creation_time(row->accumulator) >= now;
	if (!probe->instance->common.slower_than || !metric_has_outliers(table->metric))
		return;
	draft.series.type = PROBED_COUNTER;
	slow_name = format_string("%s_slow", table->metric->name);
	draft.series.name = slow_name;
	draft.series.help = "Operations that took longer than slower_than.";
	draft.series.unit = "";
	row->slow = hold_series(table, &draft.series);
}

static void drain_row(struct table *table, uint32_t i, uint64_t now)
{
	const bool is_histogram = table->metric->type == PROBED_HISTOGRAM;
	struct row *const row = &table->rows[i];
	struct drain_result result = { 0 };

	if (!row->last_active)
		row->last_active = table->last_new_row = now;
	drain_shard(table, get_home_shard(table, i), &result);
	for (uint32_t shard = 0; row->shards && shard < table->shard_count; shard++)
		drain_shard(table, row->shards + shard, &result);
	row->events = is_histogram ? result.samples.count : result.samples.sum_ns;
	if (!row->events && !result.slow)
		return;
	if (!row->accumulator)
		hold_row_series(table, i, now);
	if (is_histogram)
		accumulator_add_histogram(row->accumulator, &result.samples);
	else
		accumulator_add(row->accumulator, row->events);
	if (row->slow)
		accumulator_record(row->slow, result.slow);
	row->last_active = now;
}

/*
 * A row keeps its shard set down to `busy` / 2 events, so at most SHARD_SETS rows qualify for a
 * set.
 */
static void reshard_row(struct table *table, uint32_t i, uint64_t busy, uint64_t now)
{
	struct row *const row = &table->rows[i];

	if (!row->shards && !row->retired && row->events >= busy && table->free_set_count) {
		row->shards = table->free_sets[--table->free_set_count];
		row_pool_set_shards(&table->pool, i, row->shards, table->shard_count);
		if (has_lookup_cache(table))
			add_to_lookup_cache(table, i);
	} else if (row->shards && !row->unsharded && row->events < busy / 2) {
		if (has_lookup_cache(table))
			remove_from_lookup_cache(table, i);
		row_pool_set_shards(&table->pool, i, get_home_shard(table, i), 1);
		row->unsharded = now;
	} else if (row->unsharded && now - row->unsharded >= GRACE_NS) {
		table->free_sets[table->free_set_count++] = TAKE(row->shards, 0);
		row->unsharded = 0;
	}
}

/* Several rows can map to one series, so a gauge is reset first and then summed. */
static void reset_gauges(const struct table *table)
{
	FOR_EACH_LIVE_ROW(i, &table->pool)
		if (table->rows[i].accumulator)
			accumulator_record(table->rows[i].accumulator, 0);
}

static void drain_rows(struct table *table, uint64_t now)
{
	const uint64_t elapsed = now - table->last_drain;
	uint64_t events = 0, busy;

	table->last_drain = now;
	if (table->metric->scan)
		reset_gauges(table);
	FOR_EACH_LIVE_ROW(i, &table->pool) {
		drain_row(table, i, now);
		events += table->rows[i].events;
	}
	busy = MAX(2 + elapsed / (PROBED_SECOND / BUSY_RATE), 2 * events / SHARD_SETS);
	FOR_EACH_LIVE_ROW(i, &table->pool)
		reshard_row(table, i, busy, now);
}

void table_drain(struct table *table, uint64_t now)
{
	for (; table; table = table->overflow)
		drain_rows(table, now);
}

static void clear_row(struct row *row)
{
	accumulator_release(row->accumulator);
	accumulator_release(row->slow);
	*row = (struct row){ 0 };
}

static bool is_under_pressure(const struct table *table)
{
	return can_retire_rows(table) &&
	       2 * row_pool_count_live(&table->pool) >= get_capacity(table);
}

/* A row that is reused within an interval adds a series to the store, which must stay bounded. */
static bool can_retire_early(const struct table *table)
{
	const uint64_t periods = store_get_interval(table->probe->store) / TURNOVER_PERIOD_NS;
	const uint64_t limit = get_capacity(table) * MIN(MAX(periods, 1), MAX_TURNOVERS);

	return table->new_series_count < MIN(limit, MAX_NEW_SERIES);
}

/*
 * Returns the time from the creation of the row's series, perhaps by an earlier row, to its last
 * event.
 */
static uint64_t get_active_duration(const struct row *row)
{
	const uint64_t created =
		row->accumulator ? accumulator_get_creation_time(row->accumulator) : UINT64_MAX;

	return row->last_active - MIN(created, row->last_active);
}

/*
 * Under pressure, a row's idle timeout equals its active duration, so the row of a short process is
 * retired at once and a row with rare but recurring events is kept.
 */
static void retire_idle_rows(struct table *table, uint64_t now)
{
	const uint64_t intervals_ns = IDLE_INTERVALS * store_get_interval(table->probe->store);
	const bool under_pressure = is_under_pressure(table);
	const uint64_t max_timeout = under_pressure ? intervals_ns : MAX(intervals_ns, IDLE_NS);
	const uint64_t min_timeout =
		under_pressure && can_retire_early(table) ? TABLE_REPLENISH_PERIOD_NS : max_timeout;

	FOR_EACH_LIVE_ROW(i, &table->pool) {
		struct row *const row = &table->rows[i];
		const uint64_t timeout =
			MIN(MAX(get_active_duration(row), min_timeout), max_timeout);

		/* A row with no `last_active` was added after the drain. */
		if (!i || row->shards || !row->last_active)
			continue;
		if (!row->retired && now - row->last_active >= timeout) {
			row_pool_unindex(&table->pool, i);
			row->retired = probed_now();
			table->retired_row_count++;
		} else if (row->retired && table->last_drain >= row->retired + GRACE_NS) {
			clear_row(row);
			row_pool_release(&table->pool, i);
			table->retired_row_count--;
		}
	}
}

void table_retire_idle(struct table *table, uint64_t now)
{
	for (; table; table = table->overflow)
		if (can_retire_rows(table))
			retire_idle_rows(table, now);
}

static void grow_pool(struct table *table)
{
	const int error = row_pool_grow(&table->pool);

	if (error && error != table->growth_error)
		probed_log(table->probe->instance, PROBED_WARNING,
			   "cannot allocate more than %u series of %s: %s",
			   table->pool.allocated_row_count - 1, table->metric->name,
			   strerror(-error));
	table->growth_error = error;
}

static bool replenish_rows(struct table *table, uint64_t now)
{
	request_wakeup(table);
	grow_pool(table);
	if (table->metric->scan || !is_under_pressure(table) ||
	    !(table->retired_row_count || can_retire_early(table)))
		return false;
	if (now - table->last_drain < row_pool_count_live(&table->pool) * DRAIN_DELAY_PER_ROW_NS)
		return true;
	drain_rows(table, now);
	retire_idle_rows(table, now);
	return table->retired_row_count || now - table->last_new_row < GRACE_NS;
}

bool table_replenish(struct table *table, uint64_t now)
{
	bool is_pending = false;

	for (; table; table = table->overflow)
		is_pending |= replenish_rows(table, now);
	return is_pending;
}

void table_end_interval(struct table *table)
{
	for (; table; table = table->overflow)
		table->new_series_count = 0;
}

void table_free(struct table *table)
{
	while (table) {
		FOR_EACH_LIVE_ROW(i, &table->pool)
			clear_row(&table->rows[i]);
		free(TAKE(table, table->overflow));
	}
}
