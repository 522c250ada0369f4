/* SPDX-License-Identifier: BSD-2-Clause */
/* A batch of records. One thread builds a batch, after which it is immutable and shared. */
#ifndef MODEL_BATCH_H
#define MODEL_BATCH_H

#include <probed/record.h>

/*
 * Allocates a batch for `capacity` records. Functions that return a batch return a new reference.
 */
struct probed_batch *batch_new(size_t capacity, uint64_t time_ns, uint64_t interval_ns);

/* Copies `record`, and takes references to its series and histograms. */
void batch_add(struct probed_batch *batch, const struct probed_record *record);

/* Returns a view of the records in `batch` for which `predicate` is true. */
const struct probed_batch *
batch_select(const struct probed_batch *batch,
	     bool (*predicate)(const struct probed_record *, const void *), const void *context);

/*
 * Merges `newer` and the records of `older` from index `first` into one interval. Series that only
 * `older` contains are kept up to a limit, and the excess is counted in `*dropped`.
 */
const struct probed_batch *batch_merge(const struct probed_batch *older, size_t first,
				       const struct probed_batch *newer, uint64_t *dropped);

/* Returns false for a counter, histogram or stack whose value is 0 in this interval. */
bool record_is_updated(const struct probed_record *record);

#endif
