/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Records the `probe_cpu` and `memory` metrics. BPF run-time statistics slow every BPF program on
 * the host, so they are enabled only for short samples, at random times to avoid aliasing with
 * periodic workloads.
 */
#ifndef DAEMON_OVERHEAD_MONITOR_H
#define DAEMON_OVERHEAD_MONITOR_H

#include "daemon/pipeline.h"

struct overhead_monitor {
	int error; /* negative errno from the last bpf_enable_stats(), or 0 */
	uint64_t daemon_cpu_ns, daemon_memory;

	struct pipeline *pipeline;
	struct event *timer;
	int statistics_fd; /* BPF statistics are enabled while this is open */
	unsigned int active_sample_count;
	bool sampling_on_schedule;
	struct series_ref_set series;
};

void overhead_monitor_init(struct overhead_monitor *monitor, struct pipeline *pipeline);
void overhead_monitor_free(struct overhead_monitor *monitor);

/* Bracket an on-demand sample, which may overlap others. Ending a sample updates the metrics. */
void overhead_monitor_begin_sample(struct overhead_monitor *monitor);
void overhead_monitor_end_sample(struct overhead_monitor *monitor);

#endif
