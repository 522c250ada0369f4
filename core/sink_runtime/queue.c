// SPDX-License-Identifier: BSD-2-Clause
#include "sink_runtime/queue.h"

#include "base/memory.h"
#include "model/batch.h"

#include <utlist.h>

struct queue_entry {
	const struct probed_batch *batch;
	struct queue_entry *prev, *next;
};

static const struct probed_batch *remove_entry(struct queue *queue, struct queue_entry *entry)
{
	const struct probed_batch *const batch = entry->batch;

	if (batch->interval_ns)
		queue->intervals--;
	else
		queue->events -= batch->count;
	DL_DELETE(queue->entries, entry);
	free(entry);
	return batch;
}

static void append_batch(struct queue *queue, const struct probed_batch *batch)
{
	struct queue_entry *const entry = allocate(1, sizeof(*entry));

	if (batch->interval_ns)
		queue->intervals++;
	else
		queue->events += batch->count;
	entry->batch = batch;
	DL_APPEND(queue->entries, entry);
}

static void merge_into_last(struct queue *queue, const struct probed_batch *newer,
			    uint64_t *dropped)
{
	struct queue_entry *entry = queue->entries->prev;
	const struct probed_batch *older;

	while (!entry->batch->interval_ns)
		entry = entry->prev;
	older = remove_entry(queue, entry);
	append_batch(queue, batch_merge(older, 0, newer, dropped));
	probed_batch_release(older);
}

uint64_t queue_push(struct queue *queue, const struct probed_batch *batch)
{
	uint64_t dropped = 0;

	pthread_mutex_lock(&queue->lock);
	if (batch->interval_ns && queue->intervals == QUEUE_MAX_INTERVALS)
		merge_into_last(queue, batch, &dropped);
	else if (!batch->interval_ns && queue->events >= QUEUE_MAX_EVENTS)
		dropped = batch->count;
	else
		append_batch(queue, TAKE(batch, NULL));
	pthread_mutex_unlock(&queue->lock);
	probed_batch_release(batch);
	return dropped;
}

const struct probed_batch *queue_pop(struct queue *queue)
{
	const struct probed_batch *batch;

	pthread_mutex_lock(&queue->lock);
	batch = queue->entries ? remove_entry(queue, queue->entries) : NULL;
	pthread_mutex_unlock(&queue->lock);
	return batch;
}

size_t queue_count_records(struct queue *queue)
{
	const struct queue_entry *entry;
	size_t count = 0;

	pthread_mutex_lock(&queue->lock);
	DL_FOREACH(queue->entries, entry)
		count += entry->batch->count;
	pthread_mutex_unlock(&queue->lock);
	return count;
}
