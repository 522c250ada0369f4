// SPDX-License-Identifier: BSD-2-Clause
/* Every request is counted, on many short connections and on many open ones. */
#include "../../stress/stress.h"
#include "../tcp/support.h"
#include "support.h"

#include <sys/resource.h>

#define PORT 19476
#define CONNECTIONS_PER_PROCESS 5000

static void assert_all_timed(struct process *probed, uint64_t expected_count)
{
	const uint64_t skip_count = get_total(probed, "lost reason=recursion");

	assert_in_range(expected_count - get_total(probed, "request_latency"), 0, skip_count);
	assert_in_range(expected_count - get_total(probed, "downstream_latency"), 0, skip_count);
	assert_int_equal(get_total(probed, "lost reason=map_full"), 0);
}

/* The listener's backlog of 0 also checks that its connections are recognized as incoming. */
ROOT_TEST(test_short_connections_reuse_the_table)
{
	const unsigned int count = get_test_size(5000, 1000000);
	struct process *const probed =
		start_requests_probe("ports = %d; max_connections = 1024;", PORT);
	const uint64_t initial_bytes = get_anonymous_bytes(probed);

	enter_new_namespace();
	run_short_connections(PORT, 0, count);
	assert_in_range(get_anonymous_bytes(probed), 0, initial_bytes + (512 << 10));
	daemon_stop(probed);
	assert_all_timed(probed, count);
}

/* Each process has its own address, because one address has too few ephemeral ports. */
static void hold_connections(void *host)
{
	const int listener_fd = open_listener(host, PORT, 10);

	for (int i = 0; i < CONNECTIONS_PER_PROCESS; i++)
		exchange_bytes(connect_and_accept(listener_fd, host, PORT), 1);
	wait_at_barrier();
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	MUST(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	MUST(setrlimit(RLIMIT_NOFILE, &limit));
}

ROOT_TEST(test_open_connections_are_all_tracked)
{
	const unsigned int process_count = get_test_size(1, 10);
	struct process *const probed =
		start_requests_probe("ports = %d; max_connections = 131072;", PORT);

	raise_descriptor_limit();
	enter_new_namespace();
	for (unsigned int i = 1; i <= process_count; i++)
		workload_step(workload_start(hold_connections, format_text("127.0.0.%u", i)));
	daemon_stop(probed);
	assert_all_timed(probed, (uint64_t)process_count * CONNECTIONS_PER_PROCESS);
}
