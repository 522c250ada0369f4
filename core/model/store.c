// SPDX-License-Identifier: BSD-2-Clause
#include "model/store.h"

#include "base/clock.h"
#include "base/memory.h"
#include "model/batch.h"
#include "model/series.h"

#include <string.h>
#include <uthash.h>

/* A retired series stays this long, so that a scraper can read its last total. */
#define LINGER_NS (300 * PROBED_SECOND)
#define DEFAULT_LINGER_LIMIT 16384

struct series_accumulator {
	const struct probed_series *series;
	uint64_t delta, total;
	const struct probed_histogram *delta_histogram, *total_histogram;
	uint64_t created, last_used;
	uint32_t linger_limit;
	unsigned int reference_count;
	bool is_updated;
	UT_hash_handle hh;
};

struct store {
	struct series_accumulator *accumulators;
	bool unsorted;
	uint64_t interval_ns;
	struct probed_text key;
	struct probed_record *events;
	size_t event_count, event_capacity;
};

struct store *store_new(void)
{
	return allocate(1, sizeof(struct store));
}

static void remove_series(struct store *store, struct series_accumulator *accumulator)
{
	HASH_DEL(store->accumulators, accumulator);
	series_release(accumulator->series);
	histogram_release(accumulator->delta_histogram);
	histogram_release(accumulator->total_histogram);
	free(accumulator);
}

void store_free(struct store *store)
{
	struct series_accumulator *accumulator, *next;

	HASH_ITER(hh, store->accumulators, accumulator, next)
		remove_series(store, accumulator);
	probed_batch_release(store_take_events(store));
	probed_text_free(&store->key);
	free(store->events);
	free(store);
}

void store_set_interval(struct store *store, uint64_t interval_ns)
{
	store->interval_ns = interval_ns;
}

uint64_t store_get_interval(const struct store *store)
{
	return store->interval_ns;
}

struct series_accumulator *store_find_series(struct store *store,
					     const struct probed_series *prototype)
{
	struct series_accumulator *accumulator;

	series_build_key(prototype, &store->key);
	HASH_FIND(hh, store->accumulators, store->key.data, store->key.length, accumulator);
	return accumulator;
}

struct series_accumulator *store_get_series(struct store *store,
					    const struct probed_series *prototype)
{
	struct series_accumulator *accumulator = store_find_series(store, prototype);

	if (accumulator)
		return accumulator;
	accumulator = allocate(1, sizeof(*accumulator));
	accumulator->series = series_new(prototype, &store->key);
	accumulator->created = probed_now();
	accumulator->linger_limit = DEFAULT_LINGER_LIMIT;
	if (prototype->type == PROBED_HISTOGRAM)
		accumulator->delta_histogram = accumulator->total_histogram = empty_histogram;
	HASH_ADD_KEYPTR(hh, store->accumulators, series_get_key(accumulator->series),
			store->key.length, accumulator);
	store->unsorted = true;
	return accumulator;
}

struct series_accumulator *accumulator_hold(struct series_accumulator *accumulator)
{
	accumulator->reference_count++;
	return accumulator;
}

void accumulator_release(struct series_accumulator *accumulator)
{
	if (accumulator)
		accumulator->reference_count--;
}

void accumulator_set_linger_limit(struct series_accumulator *accumulator, uint32_t limit)
{
	accumulator->linger_limit = limit;
}

uint64_t accumulator_get_creation_time(const struct series_accumulator *accumulator)
{
	return accumulator->created;
}

static void add_histogram(const struct probed_histogram **sum,
			  const struct probed_histogram *addend)
{
	histogram_release(TAKE(*sum, histogram_merge(*sum, addend)));
}

void accumulator_add_histogram(struct series_accumulator *accumulator,
			       const struct dense_histogram *samples)
{
	const struct probed_histogram *const added = histogram_compress(samples);

	add_histogram(&accumulator->delta_histogram, added);
	histogram_release(added);
	accumulator->delta += samples->count;
	accumulator->is_updated = true;
}

void store_add_skipped(struct store *store, const char *probe, const char *metric, uint64_t count)
{
	const struct probed_histogram *const added =
		histogram_compress(&(struct dense_histogram){ .skipped = count });

	for (struct series_accumulator *accumulator = store->accumulators; accumulator;
	     accumulator = accumulator->hh.next)
		if (accumulator->delta_histogram && !strcmp(accumulator->series->name, metric) &&
		    !strcmp(accumulator->series->probe, probe))
			add_histogram(&accumulator->delta_histogram, added);
	histogram_release(added);
}

void accumulator_record(struct series_accumulator *accumulator, uint64_t value)
{
	if (accumulator->series->type == PROBED_HISTOGRAM) {
		struct dense_histogram sample = { .count = 1, .sum_ns = value };

		sample.buckets[probed_bucket_index(value)] = 1;
		accumulator_add_histogram(accumulator, &sample);
		return;
	}
	accumulator->delta =
		accumulator->series->type == PROBED_GAUGE ? value : accumulator->delta + value;
	accumulator->is_updated = true;
}

void accumulator_add(struct series_accumulator *accumulator, uint64_t amount)
{
	accumulator->delta += amount;
	accumulator->is_updated = true;
}

bool accumulator_is_updated(const struct series_accumulator *accumulator)
{
	return accumulator->is_updated;
}

static int compare_accumulators(const struct series_accumulator *a,
				const struct series_accumulator *b)
{
	return series_compare(a->series, b->series);
}

static struct probed_batch *begin_batch(struct store *store, uint64_t interval_ns)
{
	if (TAKE(store->unsorted, false))
		HASH_SORT(store->accumulators, compare_accumulators);
	return batch_new(HASH_COUNT(store->accumulators), clock_get_realtime(), interval_ns);
}

static struct probed_record make_idle_record(const struct series_accumulator *accumulator,
					     const struct probed_batch *batch)
{
	return (struct probed_record){
		.series = accumulator->series,
		.time_ns = batch->time_ns,
		.interval_ns = batch->interval_ns,
		.value = accumulator->series->type == PROBED_GAUGE ? accumulator->total : 0,
		.total = accumulator->total,
		.histogram = accumulator->total_histogram ? empty_histogram : NULL,
		.total_histogram = accumulator->total_histogram,
	};
}

static void report_series(struct series_accumulator *accumulator, struct probed_batch *batch)
{
	struct probed_record record;

	accumulator->total = accumulator->series->type == PROBED_GAUGE
				     ? accumulator->delta
				     : accumulator->total + accumulator->delta;
	if (accumulator->total_histogram)
		add_histogram(&accumulator->total_histogram, accumulator->delta_histogram);
	record = make_idle_record(accumulator, batch);
	record.value = accumulator->delta;
	record.histogram = accumulator->delta_histogram;
	batch_add(batch, &record);

	if (accumulator->series->type != PROBED_GAUGE)
		accumulator->delta = 0;
	if (accumulator->total_histogram)
		histogram_release(TAKE(accumulator->delta_histogram, empty_histogram));
	accumulator->is_updated = false;
}

/* Stacks and gauges have no total to scrape, so they expire as soon as they are unreferenced. */
static bool has_expired(const struct series_accumulator *accumulator, uint64_t now)
{
	const enum probed_type type = accumulator->series->type;

	return type == PROBED_STACK || type == PROBED_GAUGE ||
	       now - accumulator->last_used > LINGER_NS;
}

static int compare_most_recent_first(const void *a, const void *b)
{
	const struct series_accumulator *const first = *(struct series_accumulator *const *)a;
	const struct series_accumulator *const second = *(struct series_accumulator *const *)b;

	if (first->last_used != second->last_used)
		return first->last_used > second->last_used ? -1 : 1;
	return compare_accumulators(second, first);
}

static bool is_same_metric(const struct probed_series *a, const struct probed_series *b)
{
	return !strcmp(a->name, b->name) && !strcmp(a->probe, b->probe);
}

/*
 * Removes the expired series of the metric that starts at `accumulator` in the sorted store, and
 * the least recently used past its linger limit. Returns the first series of the next metric.
 */
static struct series_accumulator *
expire_metric(struct store *store, struct series_accumulator *accumulator, uint64_t now)
{
	AUTO_FREE struct series_accumulator **unreferenced = NULL;
	const struct probed_series *const metric = accumulator->series;
	size_t count = 0, capacity = 0, limit = 0;

	for (; accumulator && is_same_metric(accumulator->series, metric);
	     accumulator = accumulator->hh.next) {
		/* The newest series has the limit of the current configuration. */
		limit = accumulator->linger_limit;
		if (accumulator->reference_count)
			continue;
		unreferenced = grow_array(unreferenced, count, &capacity,
					  sizeof(struct series_accumulator *));
		unreferenced[count++] = accumulator;
	}
	if (count > limit)
		qsort(unreferenced, count, sizeof(struct series_accumulator *),
		      compare_most_recent_first);
	for (size_t i = 0; i < count; i++)
		if (i >= limit || has_expired(unreferenced[i], now))
			remove_series(store, unreferenced[i]);
	return accumulator;
}

const struct probed_batch *store_end_interval(struct store *store, uint64_t interval_ns)
{
	struct probed_batch *const batch = begin_batch(store, interval_ns);
	const uint64_t now = probed_now();

	for (struct series_accumulator *accumulator = store->accumulators; accumulator;
	     accumulator = accumulator->hh.next) {
		if (accumulator->reference_count || accumulator->is_updated)
			accumulator->last_used = now;
		report_series(accumulator, batch);
	}
	for (struct series_accumulator *accumulator = store->accumulators; accumulator;)
		accumulator = expire_metric(store, accumulator, now);
	return batch;
}

static void add_current_total(struct probed_batch *batch,
			      const struct series_accumulator *accumulator)
{
	struct probed_record record = make_idle_record(accumulator, batch);

	if (accumulator->series->type == PROBED_GAUGE)
		record.value = record.total = accumulator->delta;
	else
		record.total += accumulator->delta;
	if (record.total_histogram)
		record.total_histogram =
			histogram_merge(record.total_histogram, accumulator->delta_histogram);
	batch_add(batch, &record);
	histogram_release(record.total_histogram);
}

const struct probed_batch *store_get_reported_totals(struct store *store)
{
	struct probed_batch *const batch = begin_batch(store, 1);

	for (const struct series_accumulator *accumulator = store->accumulators; accumulator;
	     accumulator = accumulator->hh.next) {
		const struct probed_record record = make_idle_record(accumulator, batch);

		batch_add(batch, &record);
	}
	return batch;
}

const struct probed_batch *store_get_current_totals(struct store *store)
{
	struct probed_batch *const batch = begin_batch(store, 1);

	for (const struct series_accumulator *accumulator = store->accumulators; accumulator;
	     accumulator = accumulator->hh.next)
		add_current_total(batch, accumulator);
	return batch;
}

void store_add_event(struct store *store, const struct probed_series *prototype, uint64_t time_ns,
		     uint64_t value)
{
	store->events = grow_array(store->events, store->event_count, &store->event_capacity,
				   sizeof(*store->events));
	series_build_key(prototype, &store->key);
	store->events[store->event_count++] = (struct probed_record){
		.series = series_new(prototype, &store->key),
		.time_ns = time_ns,
		.value = value,
		.total = value,
	};
}

const struct probed_batch *store_take_events(struct store *store)
{
	struct probed_batch *batch;

	if (!store->event_count)
		return NULL;
	batch = batch_new(store->event_count, clock_get_realtime(), 0);
	for (size_t i = 0; i < store->event_count; i++) {
		batch_add(batch, &store->events[i]);
		series_release(store->events[i].series);
	}
	store->event_count = 0;
	return batch;
}
