// SPDX-License-Identifier: BSD-2-Clause
/* Many short connections leave nothing behind, in the daemon or in its BPF maps. */
#include "../../stress/stress.h"
#include "support.h"

#define PORT 19475
#define BATCH_SIZE 1000

/* Includes the entries of maps that are not preallocated, from Linux 6.4 on. */
static uint64_t read_map_bytes(const struct process *probed)
{
	const char *lines = get_stdout(run_command(
		"sh", "-c", format_text("cat /proc/%d/fdinfo/* | grep memlock", probed->pid)));
	uint64_t bytes = 0;

	for (; (lines = strstr(lines, "memlock:")); lines++)
		bytes += parse_number_after(lines, ":", 0);
	return bytes;
}

ROOT_TEST(test_short_connections_leave_memory_flat)
{
	const unsigned int batch_count = get_test_size(20, 1000);
	struct process *probed = daemon_start("interval = '1s'; sinks = { " JSON_SINK " };"
					      "probes = { tcp = { pid = %d; by = 'process'; }; };",
					      getpid());
	uint64_t daemon_bytes, kernel_bytes;

	enter_new_namespace();
	run_short_connections(PORT, 10, BATCH_SIZE);
	wait_until(get_total(probed, "tcp_connect") == BATCH_SIZE);
	daemon_bytes = get_anonymous_bytes(probed);
	kernel_bytes = read_map_bytes(probed);
	for (unsigned int i = 1; i < batch_count; i++) {
		run_short_connections(PORT, 10, BATCH_SIZE);
		get_stdout(probed);
	}
	assert_in_range(get_anonymous_bytes(probed), 0, daemon_bytes + (512 << 10));
	assert_in_range(read_map_bytes(probed), 1, kernel_bytes + (64 << 10));
	daemon_stop(probed);
	/* A skipped program is counted in `lost`, and may cost one connect. */
	assert_in_range(batch_count * BATCH_SIZE -
				get_total(probed, "tcp_connect peer=127.0.0.1:%d", PORT),
			0, get_total(probed, "lost reason=recursion"));
	assert_int_equal(get_total(probed, "tcp_connect_failures"), 0);
	assert_int_equal(get_total(probed, "lost reason=map_full"), 0);
}
