// SPDX-License-Identifier: BSD-2-Clause
/*
 * Measures the daemon's CPU time and memory, from collection to two sinks, as the series count
 * grows tenfold.
 */
#include "../bench/bench.h"
#include "stress.h"

#include <sys/param.h>
#include <time.h>

#define BASE_SERIES_COUNT 1024
#define ROUNDS 5

struct cost {
	double ns, bytes;
};

static void call_under_names(void *count)
{
	char name[16];

	for (;; wait_at_barrier()) {
		for (unsigned int i = 0; i < *(unsigned int *)count; i++) {
			snprintf(name, sizeof(name), "name%u", i);
			set_comm(name);
			call_getppid(10);
		}
	}
}

/*
 * Measures one scrape and one interval in which every series changes. `max_series` has spare
 * capacity, because a full table would evict the series that are idle between rounds.
 */
static struct cost measure_cost(unsigned int series)
{
	const int port = find_free_port();
	struct process *const work = workload_start(call_under_names, &series);
	struct process *const probed = daemon_start(
		"interval = '1s'; probes = { " TIMER(
			"by = 'comm'; max_series = %2$u;") "};\n"
							   "sinks = { " JSON_SINK
							   "prometheus = { address = '127.0.0.1:%3$d'; }; };",
		work->pid, series * 3 / 2, port);
	uint64_t min_cpu_ns = UINT64_MAX;

	for (unsigned int round = 1; round <= ROUNDS; round++) {
		const uint64_t before = get_cpu_time(probed->pid);
		uint64_t used;

		workload_step(work);
		wait_until(get_total(probed, "syscall_latency comm=name*") ==
			   10UL * series * round);
		assert_true(scrape_total(port, "probed_syscall_latency_seconds_count") > 0);
		used = get_cpu_time(probed->pid) - before;
		min_cpu_ns = MIN(min_cpu_ns, used);
	}
	return (struct cost){ (double)min_cpu_ns,
			      (double)(get_anonymous_bytes(probed) + get_map_bytes(probed)) };
}

ROOT_TEST(measure_tenfold_series_count)
{
	const struct cost base = measure_cost(BASE_SERIES_COUNT),
			  tenfold = measure_cost(10 * BASE_SERIES_COUNT);

	printf("Series   CPU time an interval   Memory\n");
	printf("%6d   %17.1f ms   %.1f MiB\n", BASE_SERIES_COUNT, base.ns / MS, base.bytes / MIB);
	printf("%6d   %17.1f ms   %.1f MiB\n", 10 * BASE_SERIES_COUNT, tenfold.ns / MS,
	       tenfold.bytes / MIB);
	assert_true(tenfold.ns < 20 * base.ns && tenfold.bytes < 10 * base.bytes);
}
