/* SPDX-License-Identifier: BSD-2-Clause */
/* The running probes and sinks, and the routing of records from probes to sinks. */
#ifndef DAEMON_PIPELINE_H
#define DAEMON_PIPELINE_H

#include "config/config.h"
#include "probe_runtime/probe.h"
#include "sink_runtime/sink.h"

/* A sink that has been stopped, but whose thread has not ended yet. */
struct stopping_sink {
	struct sink *sink;
	uint64_t deadline;
	struct stopping_sink *next;
};

/* An optional probe that this kernel cannot run. */
struct unsupported_probe {
	char *name, *plugin, *reason;
	struct unsupported_probe *next;
};

void unsupported_probes_free(struct unsupported_probe *unsupported_probes);

struct pipeline {
	struct event_base *loop;
	struct store *store;
	uint64_t interval_start;
	uint64_t sink_stop_timeout; /* time for a stopped sink to write its queue */
	size_t probe_count, sink_count;
	struct probe *probes[CONFIG_MAX_INSTANCES];
	struct sink *sinks[CONFIG_MAX_INSTANCES];
	struct stopping_sink *stopping;
	struct unsupported_probe *unsupported_probes;
	bool has_measurements; /* a probe has reported a value since the start */
	uint64_t dropped;      /* records dropped by all sinks since start-up */
	/*
	 * Set by pipeline_shut_down() if a sink hung, or a PROBED_BUFFERS_RECORDS sink dropped
	 * records.
	 */
	bool has_failed_sink;
};

void pipeline_init(struct pipeline *pipeline, struct event_base *loop);

/* Ends the interval: collects from every probe, and sends the records to the sinks. */
void pipeline_end_interval(struct pipeline *pipeline);

/* Returns the current totals, including losses, without ending the interval. */
const struct probed_batch *pipeline_get_current_totals(struct pipeline *pipeline);

/* Gives the current totals to each sink that waits in probed_get_totals(). */
void pipeline_answer_totals_requests(struct pipeline *pipeline);

/* Sends the pending events to the sinks. */
void pipeline_send_events(struct pipeline *pipeline);

/* Maintains probes, detects stuck sinks and frees stopped sinks. Call once per second. */
void pipeline_run_maintenance(struct pipeline *pipeline);

/* Stops `sink`, which the caller removes from `pipeline->sinks`. */
void pipeline_stop_sink(struct pipeline *pipeline, struct sink *sink);

/* Waits until `deadline` for the stopping sinks, and frees those whose threads have exited. */
void pipeline_join_stopping_sinks(struct pipeline *pipeline, uint64_t deadline);

/* Reports the last, partial interval and frees the pipeline. Returns false if a sink is stuck. */
bool pipeline_shut_down(struct pipeline *pipeline);

#endif
