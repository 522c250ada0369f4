/* SPDX-License-Identifier: BSD-2-Clause */
/* The bounded batch queue from the main thread to a sink thread. */
#ifndef SINK_RUNTIME_QUEUE_H
#define SINK_RUNTIME_QUEUE_H

#include <probed/record.h>
#include <pthread.h>

#define QUEUE_MAX_INTERVALS 4
#define QUEUE_MAX_EVENTS 16384

/* Initialize this struct with QUEUE_INIT. */
struct queue {
	pthread_mutex_t lock;
	struct queue_entry *entries;
	size_t intervals, events;
};

#define QUEUE_INIT ((struct queue){ .lock = PTHREAD_MUTEX_INITIALIZER })

/*
 * Takes ownership of the reference to `batch`, and never waits for the consumer. If the queue is
 * full, merges an interval into the last queued interval, or drops an event batch. Returns the
 * number of records dropped.
 */
uint64_t queue_push(struct queue *queue, const struct probed_batch *batch);

/* Returns NULL if `queue` is empty. */
const struct probed_batch *queue_pop(struct queue *queue);

size_t queue_count_records(struct queue *queue);

#endif
