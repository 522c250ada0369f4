// SPDX-License-Identifier: BSD-2-Clause
#include "model/batch.h"

#include "base/memory.h"
#include "model/histogram.h"
#include "model/series.h"

#include <stdatomic.h>

/* The maximum number of removed or idle series that a merge retains for a failing sink. */
#define MAX_RETAINED_SERIES 50000

struct batch {
	struct probed_batch public;
	atomic_uint references;
	/* `records` points into `storage`, or into the referenced batch `owner`. */
	struct probed_record *storage;
	const struct probed_batch *owner;
	const struct probed_record *records[];
};

static struct batch *get_private_batch(const struct probed_batch *batch)
{
	return container_of(batch, struct batch, public);
}

static struct batch *allocate_batch(size_t capacity, uint64_t time_ns, uint64_t interval_ns)
{
	struct batch *const batch = allocate(1, sizeof(*batch) + capacity * sizeof(void *));

	batch->public = (struct probed_batch){ time_ns, interval_ns, 0, batch->records };
	atomic_init(&batch->references, 1);
	return batch;
}

struct probed_batch *batch_new(size_t capacity, uint64_t time_ns, uint64_t interval_ns)
{
	struct batch *const batch = allocate_batch(capacity, time_ns, interval_ns);

	batch->storage = reallocate(NULL, capacity, sizeof(*batch->storage));
	return &batch->public;
}

void batch_add(struct probed_batch *batch, const struct probed_record *record)
{
	struct probed_record *const copy = &get_private_batch(batch)->storage[batch->count];

	*copy = *record;
	series_hold(copy->series);
	histogram_hold(copy->histogram);
	histogram_hold(copy->total_histogram);
	get_private_batch(batch)->records[batch->count++] = copy;
}

const struct probed_batch *
batch_select(const struct probed_batch *batch,
	     bool (*predicate)(const struct probed_record *, const void *), const void *context)
{
	struct batch *const view = allocate_batch(batch->count, batch->time_ns, batch->interval_ns);

	view->owner = probed_batch_hold(batch);
	for (size_t i = 0; i < batch->count; i++)
		if (predicate(batch->records[i], context))
			view->records[view->public.count++] = batch->records[i];
	return &view->public;
}

bool record_is_updated(const struct probed_record *record)
{
	return record->value || record->series->type == PROBED_GAUGE ||
	       record->series->type == PROBED_EVENT;
}

static void add_sum(struct probed_batch *merged, const struct probed_record *older,
		    const struct probed_record *newer)
{
	struct probed_record sum = *newer;

	sum.interval_ns += older->interval_ns;
	if (sum.series->type != PROBED_GAUGE)
		sum.value += older->value;
	if (sum.histogram)
		sum.histogram = histogram_merge(older->histogram, newer->histogram);
	batch_add(merged, &sum);
	histogram_release(sum.histogram);
}

static void add_extended(struct probed_batch *merged, const struct probed_record *older,
			 const struct probed_batch *newer)
{
	struct probed_record extended = *older;

	extended.time_ns = newer->time_ns;
	extended.interval_ns += newer->interval_ns;
	batch_add(merged, &extended);
}

const struct probed_batch *batch_merge(const struct probed_batch *older, size_t first,
				       const struct probed_batch *newer, uint64_t *dropped)
{
	struct probed_batch *const merged =
		batch_new(older->count - first + newer->count, newer->time_ns,
			  older->interval_ns + newer->interval_ns);
	size_t next = 0, retained_count = 0;

	for (size_t i = first; i < older->count; i++) {
		const struct probed_record *const record = older->records[i];

		while (next < newer->count &&
		       series_compare(newer->records[next]->series, record->series) < 0)
			batch_add(merged, newer->records[next++]);
		if (next < newer->count && newer->records[next]->series == record->series)
			add_sum(merged, record, newer->records[next++]);
		else if (record_is_updated(record) && retained_count++ < MAX_RETAINED_SERIES)
			add_extended(merged, record, newer);
		else
			*dropped += record_is_updated(record);
	}
	while (next < newer->count)
		batch_add(merged, newer->records[next++]);
	return merged;
}

const struct probed_batch *probed_batch_hold(const struct probed_batch *batch)
{
	get_private_batch(batch)->references++;
	return batch;
}

void probed_batch_release(const struct probed_batch *batch)
{
	while (batch && !--get_private_batch(batch)->references) {
		struct batch *const unreferenced = get_private_batch(batch);

		for (size_t i = 0; unreferenced->storage && i < batch->count; i++) {
			series_release(unreferenced->storage[i].series);
			histogram_release(unreferenced->storage[i].histogram);
			histogram_release(unreferenced->storage[i].total_histogram);
		}
		batch = unreferenced->owner;
		free(unreferenced->storage);
		free(unreferenced);
	}
}
