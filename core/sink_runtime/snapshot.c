// SPDX-License-Identifier: BSD-2-Clause
#include "sink_runtime/snapshot.h"

#include "base/clock.h"
#include "base/main_loop.h"
#include "base/memory.h"
#include "plugin/instance.h"

#include <pthread.h>

/* Longer than a reload's switch, and shorter than the time after which a sink counts as stuck. */
#define REQUEST_TIMEOUT_NS (3 * PROBED_SECOND)

struct snapshot_channel {
	pthread_mutex_t lock;
	pthread_cond_t published;
	atomic_bool is_requested;
	const struct probed_batch *totals;
	uint64_t valid_until;
};

struct snapshot_channel *snapshot_channel_new(void)
{
	struct snapshot_channel *const channel = allocate(1, sizeof(*channel));

	pthread_mutex_init(&channel->lock, NULL);
	pthread_cond_init(&channel->published, NULL);
	return channel;
}

void snapshot_channel_free(struct snapshot_channel *channel)
{
	probed_batch_release(channel->totals);
	free(channel);
}

bool snapshot_is_requested(const struct snapshot_channel *channel)
{
	return channel->is_requested;
}

void snapshot_publish(struct snapshot_channel *channel, const struct probed_batch *totals,
		      uint64_t valid_until)
{
	pthread_mutex_lock(&channel->lock);
	probed_batch_release(TAKE(channel->totals, totals));
	channel->valid_until = valid_until;
	channel->is_requested = false;
	pthread_cond_signal(&channel->published);
	pthread_mutex_unlock(&channel->lock);
}

const struct probed_batch *probed_get_totals(struct probed_instance *self)
{
	struct snapshot_channel *const channel = self->snapshots;
	const struct timespec deadline = make_timespec(probed_now() + REQUEST_TIMEOUT_NS);
	const struct probed_batch *totals;

	if (!channel)
		return NULL;
	pthread_mutex_lock(&channel->lock);
	if (probed_now() >= channel->valid_until) {
		channel->is_requested = true;
		main_loop_wake();
	}
	while (channel->is_requested && !pthread_cond_clockwait(&channel->published, &channel->lock,
								CLOCK_MONOTONIC, &deadline))
		;
	totals = channel->is_requested ? NULL : probed_batch_hold(channel->totals);
	pthread_mutex_unlock(&channel->lock);
	return totals;
}
