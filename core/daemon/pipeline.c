// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/pipeline.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "model/self_metrics.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

/* This timeout plus the attempts to interrupt a stuck sink keeps shutdown under one second. */
#define SINK_STOP_TIMEOUT_NS (600 * PROBED_MS)
#define ABORT_ATTEMPTS 5
#define ABORT_TIMEOUT_NS (10 * PROBED_MS)
/* An interrupted hook that has not returned after this long is reported as hung. */
#define HUNG_HOOK_TIMEOUT_NS (3 * PROBED_SECOND)

/* Totals are reused for this multiple of their cost, so scrapes use at most 5% of the main thread.
 */
#define TOTALS_REUSE_FACTOR 20

void unsupported_probes_free(struct unsupported_probe *unsupported_probes)
{
	struct unsupported_probe *unsupported, *next;

	LL_FOREACH_SAFE(unsupported_probes, unsupported, next) {
		free(unsupported->name);
		free(unsupported->plugin);
		free(unsupported->reason);
		free(unsupported);
	}
}

void pipeline_init(struct pipeline *pipeline, struct event_base *loop)
{
	*pipeline = (struct pipeline){ .loop = loop,
				       .store = store_new(),
				       .interval_start = probed_now(),
				       .sink_stop_timeout = SINK_STOP_TIMEOUT_NS };
}

static bool is_measurement(const struct probed_record *record)
{
	return (record->value || record->series->type == PROBED_EVENT) &&
	       strcmp(record->series->probe, SELF_NAME) != 0;
}

static void send_batch(struct pipeline *pipeline, const struct probed_batch *batch)
{
	for (size_t i = 0; batch && i < batch->count && !pipeline->has_measurements; i++)
		pipeline->has_measurements = is_measurement(batch->records[i]);
	for (size_t i = 0; batch && i < pipeline->sink_count; i++)
		sink_send(pipeline->sinks[i], batch);
	probed_batch_release(batch);
}

void pipeline_send_events(struct pipeline *pipeline)
{
	send_batch(pipeline, store_take_events(pipeline->store));
}

/* Returns the number of records newly dropped. */
static uint64_t record_sink_counters(struct pipeline *pipeline, struct sink *sink)
{
	const char *const name = sink_get_instance(sink)->name;
	uint64_t dropped, errors;

	sink_take_counts(sink, &dropped, &errors);
	pipeline->dropped += dropped;
	accumulator_record(self_metrics_get_sink_dropped(pipeline->store, name), dropped);
	accumulator_record(self_metrics_get_sink_errors(pipeline->store, name), errors);
	return dropped;
}

void pipeline_end_interval(struct pipeline *pipeline)
{
	const uint64_t now = probed_now();
	const uint64_t length = now - pipeline->interval_start;

	pipeline->interval_start = now;
	for (size_t i = 0; i < pipeline->probe_count; i++)
		probe_collect(pipeline->probes[i]);
	for (size_t i = 0; i < pipeline->sink_count; i++)
		record_sink_counters(pipeline, pipeline->sinks[i]);
	accumulator_record(self_metrics_get_reloads(pipeline->store, true), 0);
	accumulator_record(self_metrics_get_reloads(pipeline->store, false), 0);
	pipeline_send_events(pipeline);
	send_batch(pipeline, store_end_interval(pipeline->store, length ?: 1));
}

const struct probed_batch *pipeline_get_current_totals(struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->probe_count; i++)
		probe_collect_losses(pipeline->probes[i]);
	for (size_t i = 0; i < pipeline->sink_count; i++)
		record_sink_counters(pipeline, pipeline->sinks[i]);
	return store_get_current_totals(pipeline->store);
}

static void answer_totals_request(struct pipeline *pipeline, struct sink *sink)
{
	const uint64_t start = probed_now();
	const struct probed_batch *totals;

	for (size_t i = 0; i < pipeline->probe_count; i++)
		probe_run_maintenance(pipeline->probes[i]);
	totals = pipeline_get_current_totals(pipeline);
	sink_publish_totals(sink, totals, start + TOTALS_REUSE_FACTOR * (probed_now() - start));
	probed_batch_release(totals);
}

void pipeline_answer_totals_requests(struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->sink_count; i++)
		if (sink_needs_totals(pipeline->sinks[i]))
			answer_totals_request(pipeline, pipeline->sinks[i]);
}

/* The main thread does not answer a stopping sink, which may still be serving requests. */
static void publish_final_totals(struct pipeline *pipeline, struct sink *sink)
{
	const struct probed_batch *const totals = store_get_current_totals(pipeline->store);

	sink_publish_totals(sink, totals, UINT64_MAX);
	probed_batch_release(totals);
}

static bool is_buffering(const struct sink *sink)
{
	return sink_get_instance(sink)->plugin->flags & PROBED_BUFFERS_RECORDS;
}

void pipeline_stop_sink(struct pipeline *pipeline, struct sink *sink)
{
	struct stopping_sink *const stopping = allocate(1, sizeof(*stopping));
	const uint64_t timeout = MAX(pipeline->sink_stop_timeout,
				     is_buffering(sink) ? BUFFERING_SINK_TIMEOUT_NS : 0);

	*stopping = (struct stopping_sink){ sink, probed_now() + timeout };
	LL_PREPEND(pipeline->stopping, stopping);
	if (sink_get_instance(sink)->plugin->flags & PROBED_WANTS_IDLE)
		publish_final_totals(pipeline, sink);
	sink_stop(sink);
}

void pipeline_join_stopping_sinks(struct pipeline *pipeline, uint64_t deadline)
{
	struct stopping_sink *stopping, *next;

	LL_FOREACH_SAFE(pipeline->stopping, stopping, next) {
		uint64_t dropped;

		if (probed_now() >= stopping->deadline)
			sink_abort(stopping->sink);
		if (!sink_join(stopping->sink, deadline))
			continue;
		dropped = record_sink_counters(pipeline, stopping->sink);
		pipeline->has_failed_sink |= dropped && is_buffering(stopping->sink);
		if (dropped)
			probed_log(sink_get_instance(stopping->sink), PROBED_WARNING,
				   "stopped with %" PRIu64 " records dropped", dropped);
		sink_free(stopping->sink);
		LL_DELETE(pipeline->stopping, stopping);
		free(stopping);
	}
}

void pipeline_run_maintenance(struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->probe_count; i++)
		probe_run_maintenance(pipeline->probes[i]);
	for (size_t i = 0; i < pipeline->sink_count; i++)
		sink_check_progress(pipeline->sinks[i]);
	pipeline_join_stopping_sinks(pipeline, 0);
}

static bool has_pending_deadline(const struct pipeline *pipeline)
{
	const struct stopping_sink *stopping;

	LL_FOREACH(pipeline->stopping, stopping)
		if (probed_now() <
		    stopping->deadline +
			    (sink_is_in_hook(stopping->sink) ? HUNG_HOOK_TIMEOUT_NS : 0))
			return true;
	return false;
}

/* A sink that is stuck outside a hook is in getaddrinfo(), which signals do not interrupt. */
static void report_stuck_sink(struct pipeline *pipeline, const struct sink *sink)
{
	const struct probed_instance *const instance = sink_get_instance(sink);
	const bool hangs = sink_is_in_hook(sink);

	pipeline->has_failed_sink |= hangs || is_buffering(sink);
	if (hangs)
		probed_log(instance, PROBED_ERROR,
			   "is stuck: plugin %s hangs in a hook; its last records are lost",
			   instance->plugin->name);
	else
		probed_log(instance, PROBED_WARNING, "is stuck; its last records are lost");
}

bool pipeline_shut_down(struct pipeline *pipeline)
{
	const size_t probe_count = TAKE(pipeline->probe_count, 0);
	const uint64_t start_time = probed_now();
	const struct stopping_sink *stuck;

	pipeline->has_failed_sink = false;
	for (size_t i = 0; i < probe_count; i++)
		probe_stop(pipeline->probes[i]);
	probe_await_programs();
	for (size_t i = 0; i < probe_count; i++)
		probe_finish(pipeline->probes[i], NULL);
	pipeline_end_interval(pipeline);
	/* Time spent waiting for the last stacks counts toward the one-second shutdown limit. */
	pipeline->sink_stop_timeout -=
		MIN(probed_now() - start_time, pipeline->sink_stop_timeout / 3 * 2);
	while (pipeline->sink_count)
		pipeline_stop_sink(pipeline, pipeline->sinks[--pipeline->sink_count]);

	for (size_t i = 0; i < probe_count; i++)
		probe_free(pipeline->probes[i]);
	while (has_pending_deadline(pipeline))
		pipeline_join_stopping_sinks(pipeline, probed_now() + ABORT_TIMEOUT_NS);
	for (int attempt = 0; attempt < ABORT_ATTEMPTS; attempt++)
		pipeline_join_stopping_sinks(pipeline, probed_now() + ABORT_TIMEOUT_NS);
	LL_FOREACH(pipeline->stopping, stuck)
		report_stuck_sink(pipeline, stuck->sink);
	unsupported_probes_free(pipeline->unsupported_probes);
	store_free(pipeline->store);
	return !pipeline->stopping;
}
