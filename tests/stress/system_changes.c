// SPDX-License-Identifier: BSD-2-Clause
/* Tests that change machine-wide state, and therefore run only in the VM. */
#include "stress.h"

#include <time.h>

#define ONLINE "/sys/devices/system/cpu/cpu1/online"
#define PID_MAX "/proc/sys/kernel/pid_max"
#define JIT "/proc/sys/net/core/bpf_jit_enable"
#define DAY (86400L)

#define BY_CPU COUNTER("by = 'cpu';") TIMER("")

static void spin_on_second_cpu(void *unused)
{
	pin_to_cpu(1);
	for (;;)
		spin_for_ns(MS);
}

ROOT_TEST(test_counts_are_exact_during_cpu_hotplug)
{
	struct steady_load *load;
	struct process *probed, *spinner;
	uint64_t calls;

	require_vm();
	load = steady_load_start();
	spinner = workload_start(spin_on_second_cpu, NULL);
	write_file(ONLINE, "0");
	probed = daemon_start(WITH_PROBES(BY_CPU "softirq = { }; profile = { pid = %2$d; };"),
			      load->work->pid, spinner->pid);
	workload_release(load->work);
	for (int i = 1; i <= 3; i++) {
		const uint64_t before = load->calls;

		write_file(ONLINE, "%d", i % 2);
		wait_until(load->calls > before + 5000);
	}
	calls = steady_load_stop(load);
	workload_release(spinner);
	wait_until(get_total(probed, "cpu_stacks") > 200 * MS);
	process_kill(spinner, SIGKILL);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), calls);
	assert_int_equal(get_total(probed, "syscall_latency"), calls);
	assert_int_equal(count_samples_within(probed, TIMEOUT_NS, UINT64_MAX, "softirq_run"), 0);
}

static void restore_pid_max(void *old)
{
	write_file(PID_MAX, "%s", (char *)old);
}

static void fork_callers(void *calls)
{
	for (;; wait_at_barrier())
		for (int i = 0; i < 40; i++)
			call_in_child("short", (uintptr_t)calls);
}

ROOT_TEST(test_reused_child_pid_is_not_matched_after_wraparound)
{
	struct process *parent, *unrelated_process, *probed;

	require_vm();
	parent = workload_start(fork_callers, (void *)1);
	unrelated_process = workload_start(fork_callers, (void *)10);
	probed = daemon_start(WITH_PROBES(TIMER("children = true;")), parent->pid);
	defer_cleanup(restore_pid_max, read_file(PID_MAX));
	/* Pids wrap around to 300, so each step uses every free pid. */
	write_file("/proc/sys/kernel/ns_last_pid", "300");
	write_file(PID_MAX, "340");
	workload_step(parent);
	workload_step(unrelated_process);
	workload_step(parent);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency"), 80);
	assert_int_equal(get_total(probed, "lost"), 0);
}

#define SETTER "setter = { plugin = 'syscall-latency'; pid = %1$d; syscalls = 'clock_settime'; };"

static void step_clock(time_t seconds)
{
	struct timespec time;

	MUST(clock_gettime(CLOCK_REALTIME, &time));
	time.tv_sec += seconds;
	MUST(clock_settime(CLOCK_REALTIME, &time));
}

static void step_clock_in_calls(void *unused)
{
	for (time_t step = 2 * DAY;; step = -step, wait_at_barrier()) {
		step_clock(step);
		call_getppid(1);
	}
}

static bool has_current_date(const json_t *record)
{
	const time_t today = time(NULL);
	struct tm fields = { 0 };

	assert_non_null(
		strptime(json_string_value(json_object_get(record, "time")), "%FT%T", &fields));
	return labs(timegm(&fields) - today) < DAY;
}

ROOT_TEST(test_clock_step_changes_timestamps_but_not_durations)
{
	const uint64_t start_ns = get_time_ns();
	struct process *work, *probed;
	const json_t *record;
	size_t i;

	require_vm();
	work = workload_start(step_clock_in_calls, NULL);
	probed = daemon_start(WITH_PROBES(TIMER("slower_than = '1ns';") SETTER), work->pid);
	for (size_t steps = 1; steps <= 2; steps++) {
		workload_step(work);
		wait_until(get_total(probed, "syscall_latency") == 2 * steps &&
			   count_events(probed, "syscall_latency") == steps);
		assert_true(has_current_date(json_array_get(
			get_records(probed, "syscall_latency type=event"), steps - 1)));
		assert_true(has_current_date(json_array_get(
			get_records(probed, "syscall_latency probe=timer"), steps - 1)));
	}
	daemon_stop(probed);
	assert_in_range(get_total_ns(probed, "syscall_latency"), 1, get_time_ns() - start_ns);
	json_array_foreach(get_records(probed, "syscall_latency"), i, record)
		assert_in_range(record_get_number(record, "interval_ns"), 1,
				get_time_ns() - start_ns);
}

static void stop_self(void *unused)
{
	raise(SIGSTOP);
}

/* Without the JIT, a BPF program cannot call kfuncs. */
ROOT_TEST(test_signals_are_timed_without_jit)
{
	struct process *work, *probed;

	require_vm();
	work = workload_start(stop_self, NULL);
	write_file(JIT, "0");
	probed = daemon_start(WITH_PROBES("signal-latency = { pid = %d; };"), work->pid);
	write_file(JIT, "1");
	workload_release(work);
	wait_for_state(work, 'T');
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGSTOP"), 1);
}
