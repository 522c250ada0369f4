/* SPDX-License-Identifier: BSD-2-Clause */
/* Each series' total, and its delta since the last report. Main thread only. */
#ifndef MODEL_STORE_H
#define MODEL_STORE_H

#include "model/histogram.h"

#include <probed/text.h>

struct store;

/*
 * A series in the store. The series lasts while it is referenced, and then until it has been idle
 * for LINGER_NS.
 */
struct series_accumulator;

struct store *store_new(void);
void store_free(struct store *store);

/* The configured time between reports. */
void store_set_interval(struct store *store, uint64_t interval_ns);
uint64_t store_get_interval(const struct store *store);

/*
 * Finds or creates the series that `prototype` describes. Without a reference, the result is valid
 * until the next report.
 */
struct series_accumulator *store_get_series(struct store *store,
					    const struct probed_series *prototype);

/* Returns NULL if the series does not exist. */
struct series_accumulator *store_find_series(struct store *store,
					     const struct probed_series *prototype);

struct series_accumulator *accumulator_hold(struct series_accumulator *accumulator);
void accumulator_release(struct series_accumulator *accumulator); /* `accumulator` may be NULL */

/* Limits how many unreferenced series of the same metric stay in the store. */
void accumulator_set_linger_limit(struct series_accumulator *accumulator, uint32_t limit);

/* The time is on the clock of probed_now(). */
uint64_t accumulator_get_creation_time(const struct series_accumulator *accumulator);

/*
 * Adds `value` to a counter or a stack, sets a gauge to it, or adds it as a sample to a histogram.
 */
void accumulator_record(struct series_accumulator *accumulator, uint64_t value);
void accumulator_add(struct series_accumulator *accumulator,
		     uint64_t amount); /* to a counter or a gauge */
void accumulator_add_histogram(struct series_accumulator *accumulator,
			       const struct dense_histogram *samples);

/* Adds to `skipped` in every series of a probe's histogram, since any may lack the samples. */
void store_add_skipped(struct store *store, const char *probe, const char *metric, uint64_t count);

/* Whether anything was recorded since the last report. */
bool accumulator_is_updated(const struct series_accumulator *accumulator);

/*
 * Ends an interval. Returns a new reference to a batch with a record for every series, idle or not.
 */
const struct probed_batch *store_end_interval(struct store *store, uint64_t interval_ns);

/* Returns the totals of the last report, with all deltas zero. */
const struct probed_batch *store_get_reported_totals(struct store *store);

/* Returns the totals including the current interval, without ending it. */
const struct probed_batch *store_get_current_totals(struct store *store);

/* `time_ns` is in nanoseconds since the epoch. */
void store_add_event(struct store *store, const struct probed_series *prototype, uint64_t time_ns,
		     uint64_t value);

/* Returns the events added since the last call, or NULL if there are none. */
const struct probed_batch *store_take_events(struct store *store);

#endif
