// SPDX-License-Identifier: BSD-2-Clause
#include "stress.h"

#include <sys/param.h>
#include <sys/wait.h>

unsigned int get_test_size(unsigned int brief, unsigned int full)
{
	const char *const percent = getenv("STRESS_PERCENT");

	return percent ? MAX(brief, full * strtoull(percent, NULL, 10) / 100) : brief;
}

unsigned int get_random_below(unsigned int limit)
{
	static bool seeded;
	static unsigned int state;

	if (!seeded) {
		state = strtoul(getenv("STRESS_SEED") ?: "1", NULL, 10);
		seeded = true;
		printf("STRESS_SEED=%u\n", state);
	}
	return rand_r(&state) % limit;
}

struct process *launch_sanitized_daemon(struct launch launch, const char *config_path)
{
	const char *const sanitizer = getenv("STRESS_SANITIZER") ?: "asan";

	/* faults.so is loaded ahead of the sanitizer's library. */
	setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 0);
	setenv("TSAN_OPTIONS", "halt_on_error=1", 0);
	launch.argv = ARGV(get_build_path(format_text("tests/stress/probed-%s", sanitizer)));
	return daemon_launch(launch, config_path);
}

const char *format_other_probes(pid_t pid)
{
	return format_text("softirq = { wait = true; };\n"
			   "block = { };\n"
			   "runq = { %1$s blame = true; by = 'cgroup'; slower_than = '1ms'; };\n"
			   "signal-latency = { %1$s handlers = true; };\n"
			   "bursts = { %1$s };\n"
			   "offcpu = { %1$s };\n"
			   "profile = { %1$s };\n",
			   format_text("pid = %d; children = true;", pid));
}

void reap_child(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

void call_in_child(const char *comm, unsigned int calls)
{
	const pid_t child = MUST(fork());

	if (!child) {
		set_comm(comm);
		call_getppid(calls);
		_exit(EXIT_SUCCESS);
	}
	reap_child(child);
}

void discard_datagrams(int fd)
{
	while (recv(fd, NULL, 0, 0) >= 0)
		continue;
}

uint64_t scrape_total(int port, const char *metric)
{
	return sum_lines(send_http_request(port, GET_METRICS), format_text("%s{", metric), "} ");
}
