// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/overhead_monitor.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "base/procfs.h"
#include "model/self_metrics.h"

#include <bpf/bpf.h>
#include <event2/event.h>

#define FIRST_DELAY_NS (2 * PROBED_SECOND)
#define MEAN_DELAY_MS 10000
#define SAMPLE_NS (100 * PROBED_MS)

static void measure_daemon(struct overhead_monitor *monitor)
{
	struct store *const store = monitor->pipeline->store;
	const uint64_t before = monitor->daemon_cpu_ns;
	const int64_t kib = procfs_read_number("/proc/self/status", "RssAnon:");

	monitor->daemon_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	series_ref_set_record(&monitor->series, self_metrics_get_cpu(store, SELF_NAME),
			      monitor->daemon_cpu_ns - before);
	if (kib < 0)
		return;
	monitor->daemon_memory = kib * 1024;
	series_ref_set_record(&monitor->series, self_metrics_get_memory(store, SELF_NAME),
			      monitor->daemon_memory);
}

static bool has_bpf_programs(const struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->probe_count; i++)
		if (pipeline->probes[i]->object.bpf)
			return true;
	return false;
}

static void begin_probe_samples(struct overhead_monitor *monitor)
{
	for (size_t i = 0; monitor->statistics_fd >= 0 && i < monitor->pipeline->probe_count; i++)
		if (!monitor->pipeline->probes[i]->overhead.window_start)
			overhead_begin_sample(monitor->pipeline->probes[i]);
}

void overhead_monitor_begin_sample(struct overhead_monitor *monitor)
{
	PRIVILEGED;

	monitor->active_sample_count++;
	if (monitor->statistics_fd < 0 && has_bpf_programs(monitor->pipeline)) {
		monitor->statistics_fd = bpf_enable_stats(BPF_STATS_RUN_TIME);
		monitor->error = monitor->statistics_fd < 0 ? monitor->statistics_fd : 0;
	}
	begin_probe_samples(monitor);
}

void overhead_monitor_end_sample(struct overhead_monitor *monitor)
{
	PRIVILEGED;

	for (size_t i = 0; i < monitor->pipeline->probe_count; i++)
		overhead_end_sample(monitor->pipeline->probes[i]);
	if (--monitor->active_sample_count)
		begin_probe_samples(monitor);
	else if (monitor->statistics_fd >= 0)
		close(TAKE(monitor->statistics_fd, -1));

	for (size_t i = 0; i < monitor->pipeline->probe_count; i++)
		overhead_measure_memory(monitor->pipeline->probes[i]);
	measure_daemon(monitor);
}

static void schedule_timer(struct overhead_monitor *monitor, uint64_t ns)
{
	const struct timeval delay = make_timeval(ns);

	evtimer_add(monitor->timer, &delay);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct overhead_monitor *const monitor = context;

	monitor->sampling_on_schedule = !monitor->sampling_on_schedule;
	if (monitor->sampling_on_schedule) {
		overhead_monitor_begin_sample(monitor);
		schedule_timer(monitor, SAMPLE_NS);
	} else {
		/* overhead_monitor_end_sample() would truncate a pending status sample. */
		if (monitor->active_sample_count > 1)
			monitor->active_sample_count--;
		else
			overhead_monitor_end_sample(monitor);
		schedule_timer(monitor, (MEAN_DELAY_MS / 2 + probed_random_below(MEAN_DELAY_MS)) *
						PROBED_MS);
	}
}

void overhead_monitor_init(struct overhead_monitor *monitor, struct pipeline *pipeline)
{
	*monitor = (struct overhead_monitor){ .pipeline = pipeline, .statistics_fd = -1 };
	monitor->timer = check_allocation(evtimer_new(pipeline->loop, on_timer, monitor));
	schedule_timer(monitor, FIRST_DELAY_NS);
}

void overhead_monitor_free(struct overhead_monitor *monitor)
{
	event_free(monitor->timer);
	close_pointee(&monitor->statistics_fd);
	series_ref_set_free(&monitor->series);
}
