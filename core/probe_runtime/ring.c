// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/ring.h"

#include "base/clock.h"
#include "base/memory.h"
#include "probe_runtime/labels.h"

#include <errno.h>

/*
 * libbpf consumes records until the ring is empty, so without a limit it could starve the event
 * loop.
 */
#define RECORDS_PER_BATCH 1024
#define MAX_FINAL_BATCHES 1024

static void on_event(struct probe *probe, const struct probed_event *event)
{
	const struct probed_metric *const metrics = probe->instance->plugin->metrics;
	AUTO(series_builder_free) struct series_builder builder = { 0 };

	if (event->metric >= probe->metric_count)
		return;
	series_builder_init_event(&builder, probe, &metrics[event->metric], event);
	store_add_event(probe->store, &builder.series, clock_convert_to_realtime(event->time),
			event->value);
}

static int on_record(void *context, void *data, size_t size)
{
	struct probe *const probe = context;
	const struct probed_plugin *const plugin = probe->instance->plugin;
	const uint64_t *const kind = data;

	if (*kind == PROBED_RING_WAKEUP)
		probe_replenish_tables(probe);
	else if (*kind == PROBED_RING_MESSAGE && plugin->message)
		CALL_HOOK(probe->instance, message, kind + 1, size - sizeof(*kind));
	else if (size >= sizeof(struct probed_event))
		on_event(probe, data);
	return --probe->ring_budget ? 0 : -EAGAIN;
}

/* Returns true if the ring may hold more records. */
static bool consume_batch(struct probe *probe)
{
	probe->ring_budget = RECORDS_PER_BATCH;
	return ring_buffer__consume(probe->ring) == -EAGAIN;
}

static void on_readable(struct probed_instance *instance, void *context)
{
	consume_batch(instance->probe);
}

int ring_open(struct probe *probe)
{
	const int fd = bpf_map__fd(object_find_map(&probe->object, "probed_ring"));

	probe->ring = ring_buffer__new(fd, on_record, probe, NULL);
	return probe->ring && probed_watch(probe->instance, fd, PROBED_READABLE, on_readable, NULL)
		       ? 0
		       : -errno;
}

void ring_finish(struct probe *probe)
{
	for (int batch = 0; probe->ring && batch < MAX_FINAL_BATCHES && consume_batch(probe);
	     batch++)
		;
}

void ring_close(struct probe *probe)
{
	ring_buffer__free(probe->ring);
}
