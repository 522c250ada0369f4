// SPDX-License-Identifier: BSD-2-Clause
/* Measures the daemon's own resource usage, with every probe that needs no stacks. */
#include "bench.h"

#include <sys/param.h>
#include <time.h>

#define INTERVAL_SECONDS 10
#define MIB (1024.0 * 1024)

static struct process *start_all_probes(void)
{
	return daemon_start("interval = '%ds'; sinks = { " JSON_SINK " }; probes = {\n"
			    "syscall-count = { };\n"
			    "syscall-latency = { };\n"
			    "softirq = { };\n"
			    "block = { };\n"
			    "runq = { };\n"
			    "signal-latency = { };\n"
			    "};",
			    INTERVAL_SECONDS);
}

ROOT_TEST(measure_start_and_stop)
{
	uint64_t start_ns = UINT64_MAX, stop_ns = UINT64_MAX;

	for (int i = 0; i < 5; i++) {
		const uint64_t launch_ns = get_time_ns();
		struct process *probed = start_all_probes();
		const uint64_t ready = get_time_ns();

		daemon_stop(probed);
		stop_ns = MIN(stop_ns, get_time_ns() - ready);
		start_ns = MIN(start_ns, ready - launch_ns);
	}
	printf("Start until attached     %7.0f ms (target 500)\n", (double)start_ns / MS);
	printf("SIGTERM until exit       %7.0f ms (target 1000)\n", (double)stop_ns / MS);
}

/* The measurement window is one interval long and contains one report. */
ROOT_TEST(measure_memory_and_cpu)
{
	struct process *probed = start_all_probes();
	double anonymous, maps;
	uint64_t cpu_ns;

	sleep_for_ns(SECOND);
	cpu_ns = get_cpu_time(probed->pid);
	sleep_for_ns(INTERVAL_SECONDS * SECOND);
	cpu_ns = get_cpu_time(probed->pid) - cpu_ns;
	assert_true(get_total(probed, "syscall_calls") > 0);

	anonymous =
		1024.0 * parse_number_after(read_file(format_text("/proc/%d/status", probed->pid)),
					    "RssAnon:", 0);
	maps = (double)get_map_bytes(probed);
	printf("Memory                   %7.1f MiB (target 24): %.1f anonymous, %.1f in maps\n",
	       (anonymous + maps) / MIB, anonymous / MIB, maps / MIB);
	printf("The daemon's CPU time    %7.3f %% of a core (target 0.1)\n",
	       100.0 * cpu_ns / (INTERVAL_SECONDS * SECOND));
}
