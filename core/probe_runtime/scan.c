// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/scan.h"

#include "base/memory.h"
#include "probe_runtime/probe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <probed/stacks.h>

/* Bounds the cost of scanning when the interval is shorter than this. */
#define MIN_SCAN_PERIOD_NS (40 * PROBED_MS)

int probed_iterate(const struct bpf_link *iterator)
{
	AUTO_CLOSE const int fd = bpf_iter_create(bpf_link__fd(iterator));
	char discarded[256];
	ssize_t size;

	if (fd < 0)
		return fd;
	while ((size = read(fd, discarded, sizeof(discarded))) != 0)
		if (size < 0 && errno != EAGAIN && errno != EINTR)
			return -errno;
	return 0;
}

static int run_program(const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);
	struct bpf_link *iterator;
	int error;

	if (bpf_program__expected_attach_type(program) != BPF_TRACE_ITER)
		return bpf_prog_test_run_opts(bpf_program__fd(program), &options);
	iterator = bpf_program__attach_iter(program, NULL);
	error = iterator ? probed_iterate(iterator) : -errno;
	bpf_link__destroy(iterator);
	return error;
}

static int run_with_state(const struct bpf_program *program, int map_fd, void *state)
{
	const uint32_t key = 0;

	return bpf_map_update_elem(map_fd, &key, state, BPF_ANY)
		?: run_program(program)
		?: bpf_map_lookup_elem(map_fd, &key, state);
}

int probed_scan(struct probed_instance *self, const char *program_name, const char *map_name,
		void *state)
{
	const struct bpf_program *const program = probed_find_program(self, program_name);
	int error = -ENOENT;

	if (program)
		error = map_name
				? run_with_state(program, probed_find_map_fd(self, map_name), state)
				: run_program(program);
	if (error)
		probed_lose(self, "scan_failed", 1);
	return error;
}

/* Reading the timer table costs far less than iterating over all tasks. */
static bool may_have_slow_operation(struct probe *probe, uint64_t now)
{
	const struct probed_timer_slot *const timers = probe_map_timers(probe);
	const uint64_t slower_than = probe->instance->common.slower_than;

	for (uint32_t i = 0; timers && i < probe->timer_count; i++) {
		const uint64_t start = __atomic_load_n(&timers[i].timer.start, __ATOMIC_RELAXED);

		if (start > PROBED_TIMER_SKIPPED && start + slower_than < now)
			return true;
	}
	return !timers;
}

static void update_gauge(struct probe *probe, uint32_t metric, uint64_t now)
{
	struct probed_instance *const instance = probe->instance;

	/* With a successor, reset the gauge to 0, so that it holds only the successor's counts. */
	if (!probe->shared->successor_since && may_have_slow_operation(probe, now))
		probed_scan(instance, instance->plugin->metrics[metric].scan, NULL, NULL);
	table_drain(probe->tables[metric], now);
}

void scan_update_gauges(struct probe *probe)
{
	struct probed_shared *const shared = probe->shared;
	const uint64_t now = probed_now();

	if (!shared || (!probe->stopped_at && now - shared->scan_time < MIN_SCAN_PERIOD_NS))
		return;
	shared->previous_scan_time = TAKE(shared->scan_time, now);
	for (uint32_t i = 0; i < probe->metric_count; i++)
		if (probe->tables[i] && probe->instance->plugin->metrics[i].scan)
			update_gauge(probe, i, now);
}
