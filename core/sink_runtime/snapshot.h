/* SPDX-License-Identifier: BSD-2-Clause */
/* Passes current totals from the main thread to a sink thread that requests them. */
#ifndef SINK_RUNTIME_SNAPSHOT_H
#define SINK_RUNTIME_SNAPSHOT_H

#include <probed/plugin.h>

struct snapshot_channel;

struct snapshot_channel *snapshot_channel_new(void);
void snapshot_channel_free(struct snapshot_channel *channel);

/* Returns whether the sink thread is waiting in probed_get_totals(). */
bool snapshot_is_requested(const struct snapshot_channel *channel);

/*
 * Takes ownership of `totals` and wakes the sink thread. Requests before `valid_until`, by
 * probed_now(), get these totals without involving the main thread.
 */
void snapshot_publish(struct snapshot_channel *channel, const struct probed_batch *totals,
		      uint64_t valid_until);

#endif
