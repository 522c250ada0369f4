// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of the softirq probe. The counts are machine-wide, so /proc/softirqs provides lower and
 * upper bounds.
 */
#include "../../harness/harness.h"

#include <sys/socket.h>
#include <sys/sysinfo.h>

#define PACKETS 5000

static const struct {
	const char *label, *row;
} vectors[] = {
	{ "net_rx", " NET_RX:" }, { "timer", " TIMER:" }, { "sched", " SCHED:" },
	{ "rcu", " RCU:" },	  { "block", " BLOCK:" },
};

static uint64_t sum_softirq_runs(const char *table, const char *row)
{
	uint64_t sum = 0;

	for (size_t cpu = 0; cpu < count_occurrences(table, "CPU"); cpu++)
		sum += parse_number_after(table, row, cpu);
	return sum;
}

/* Each packet triggers one net_rx run on the sender's CPU. */
static void send_to_self(unsigned int packets)
{
	const int fd = open_udp_to_self();
	char byte = 0;

	while (packets--) {
		MUST(send(fd, &byte, 1, 0));
		MUST(recv(fd, &byte, 1, 0));
	}
}

static void send_from_last_cpu(void *cpu)
{
	*(int *)cpu = pin_to_cpu(1);
	send_to_self(PACKETS);
}

ROOT_TEST(test_counts_match_proc_softirqs)
{
	const char *before_start = read_file("/proc/softirqs");
	struct process *probed = daemon_start(WITH_PROBES("softirq = { };"));
	const char *after_start = read_file("/proc/softirqs"), *before_stop, *after_stop;

	send_to_self(PACKETS);
	before_stop = read_file("/proc/softirqs");
	daemon_stop(probed);
	after_stop = read_file("/proc/softirqs");

	for (size_t i = 0; i < COUNT_OF(vectors); i++) {
		const char *row = vectors[i].row;
		const uint64_t min_runs =
			sum_softirq_runs(before_stop, row) - sum_softirq_runs(after_start, row);
		const uint64_t max_runs =
			sum_softirq_runs(after_stop, row) - sum_softirq_runs(before_start, row);
		const uint64_t actual =
			get_total(probed, "softirq_run vector=%s", vectors[i].label);
		/* One run on each CPU may be in progress at shutdown. */
		const uint64_t tolerance = get_total(probed, "lost") + get_nprocs();

		assert_in_range(actual, min_runs > tolerance ? min_runs - tolerance : 0, max_runs);
	}
	assert_true(get_total(probed, "softirq_run vector=net_rx") >= PACKETS);
	assert_int_equal(get_total(probed, "softirq_wait"), 0);
}

ROOT_TEST(test_waits_are_timed_per_cpu_when_enabled)
{
	int *cpu = allocate_shared(sizeof(*cpu));
	const uint64_t start_ns = get_time_ns();
	struct process *probed =
		daemon_start(WITH_PROBES("softirq = { wait = true; by = 'cpu'; };"));
	uint64_t runs;

	workload_finish(workload_start(send_from_last_cpu, cpu));
	daemon_stop(probed);
	runs = get_total(probed, "softirq_run vector=net_rx cpu=%d", *cpu);
	assert_true(runs >= PACKETS);
	assert_in_range(get_total(probed, "softirq_wait vector=net_rx cpu=%d", *cpu),
			PACKETS - get_total(probed, "lost"), runs + 1);
	/* Runs on one CPU do not overlap, and neither do the waits of one vector. */
	assert_in_range(get_total_ns(probed, "softirq_run cpu=%d", *cpu), PACKETS * 50,
			get_time_ns() - start_ns);
	assert_in_range(get_total_ns(probed, "softirq_wait vector=net_rx cpu=%d", *cpu),
			PACKETS * 10, get_time_ns() - start_ns);
}

static void send_packet_flood(void *unused)
{
	send_to_self(UINT32_MAX);
}

/* An exit whose entry preceded the attach would yield a duration equal to the uptime. */
ROOT_TEST(test_attach_under_load_records_no_false_durations)
{
	workload_release(workload_start(send_packet_flood, NULL));
	for (int i = 0; i < 3; i++) {
		const uint64_t start_ns = get_time_ns();
		struct process *probed = daemon_start(WITH_PROBES("softirq = { wait = true; };"));

		wait_until(get_total(probed, "softirq_run vector=net_rx") > 0);
		daemon_stop(probed);
		assert_int_equal(count_samples_within(probed, (get_time_ns() - start_ns) * 2,
						      INT64_MAX, "softirq_* type=histogram"),
				 0);
	}
}

static void send_flood_on_first_cpu(void *unused)
{
	pin_to_cpu(0);
	send_packet_flood(NULL);
}

static void send_at_high_priority(void *unused)
{
	const int fd = open_udp_to_self();

	pin_to_cpu(0);
	set_realtime_priority(NULL);
	for (int i = 0; i < 500; i++) {
		sleep_for_ns(scale_timeout(500 * US));
		MUST(send(fd, "", 1, 0));
	}
}

/* On PREEMPT_RT from Linux 6.18, other softirqs run while the flood's net_rx is preempted. */
ROOT_TEST(test_preempted_runs_are_all_timed)
{
	struct process *probed = daemon_start(WITH_PROBES("softirq = { };"));
	const uint64_t runs_before = sum_softirq_runs(read_file("/proc/softirqs"), " NET_RX:");
	struct process *sender = workload_start(send_flood_on_first_cpu, NULL);
	uint64_t expected_runs;

	workload_release(sender);
	workload_finish(workload_start(send_at_high_priority, NULL));
	process_kill(sender, SIGKILL);
	expected_runs = sum_softirq_runs(read_file("/proc/softirqs"), " NET_RX:") - runs_before;
	daemon_stop(probed);
	assert_in_range(get_total(probed, "softirq_run vector=net_rx") + get_total(probed, "lost"),
			expected_runs - get_nprocs(), UINT64_MAX);
}
