/* SPDX-License-Identifier: BSD-2-Clause */
/* A sink instance with its queue and thread. Call these functions on the main thread. */
#ifndef SINK_RUNTIME_SINK_H
#define SINK_RUNTIME_SINK_H

#include "plugin/instance.h"

/* The write timeout of a sink with PROBED_BUFFERS_RECORDS. Less than systemd's TimeoutStopSec. */
#define BUFFERING_SINK_TIMEOUT_NS (60 * PROBED_SECOND)

struct sink;

/* Runs the `open` hook. The caller owns `instance` until sink_start(). */
int sink_open(struct probed_instance *instance, struct sink **opened);

/* Unblocks the sink thread, and takes ownership of the instance. */
void sink_start(struct sink *sink);

bool sink_is_started(const struct sink *sink);
struct probed_instance *sink_get_instance(const struct sink *sink);

/* Queues the records that the sink's `probes` and `types` select. */
void sink_send(struct sink *sink, const struct probed_batch *batch);

/* Returns whether the sink is waiting in probed_get_totals(). */
bool sink_needs_totals(const struct sink *sink);

/* Answers probed_get_totals() with the selected records of `totals`, until `valid_until`. */
void sink_publish_totals(struct sink *sink, const struct probed_batch *totals,
			 uint64_t valid_until);

void sink_reopen(struct sink *sink);

/* Returns the dropped record count and the error count since the last call. */
void sink_take_counts(struct sink *sink, uint64_t *dropped, uint64_t *errors);

/* Returns whether the sink thread is executing a plugin hook. */
bool sink_is_in_hook(const struct sink *sink);

/* Counts an error and logs an outage if a hook call has timed out. Call once per second. */
void sink_check_progress(struct sink *sink);

struct sink_health {
	bool is_stuck;
	uint64_t age_ns, cpu_ns, written; /* since sink_start() */
	size_t queued;
	char *outage; /* the current error message, or NULL; the caller frees it */
};

struct sink_health sink_get_health(struct sink *sink);

/* Signals the sink thread to write the queued batches and exit. */
void sink_stop(struct sink *sink);

/* Makes a stopped sink drop its queue, and interrupts the thread's blocking system call. */
void sink_abort(struct sink *sink);

/* Waits until `deadline`, on the clock of probed_now(). Returns whether the thread has exited. */
bool sink_join(struct sink *sink, uint64_t deadline);

/* `sink` must be joined, never started, or NULL. */
void sink_free(struct sink *sink);

#endif
