// SPDX-License-Identifier: BSD-2-Clause
/* Stack tests that depend on the kernel version, and therefore also run in the VM. */
#include "support.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define UP_TO_MAIN "_start;__libc_start_main;*;main;"

static const char *build_chain_pattern(void)
{
	const char *pattern = UP_TO_MAIN "run_chain;";

	for (int i = 0; i < 50; i++)
		pattern = format_text("%slink%d%d;", pattern, i / 5, i % 5);
	return format_text("%sspin_cpu;*", pattern);
}

ROOT_TEST(test_profile_unwinds_50_frames_without_frame_pointers)
{
	struct process *probed = trace_to_completion(
		PROFILE, prepare_command(ARGV(TARGET_PROGRAM, "run_chain", "1000")));

	assert_stack_fraction(probed, "*;spin_cpu;*", build_chain_pattern(), 100);
	/*
	 * Under emulation on a loaded host, exec and the dynamic loader can take any fraction of
	 * the time.
	 */
	assert_stack_fraction(probed, scale_timeout(1) > 1 ? "*;main;*" : "*", "*;spin_cpu;*",
			      scale_timeout(1) > 1 ? 80 : 99);
	assert_stack_fraction(probed, "*;spin_cpu;*clock_gettime;*",
			      "*;spin_cpu;*clock_gettime;*_syscall*;*", 1);
}

/*
 * Executes a deleted binary from a private mount namespace. The process exits right after its
 * sleep.
 */
static void sleep_in_deleted_binary(void *directory)
{
	const char *const path = format_text("%s/hidden", (char *)directory);
	int program;

	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount("none", directory, "tmpfs", 0, NULL));
	copy_file(TARGET_PROGRAM, path);
	MUST(chmod(path, 0755));
	program = MUST(open(path, O_PATH));
	MUST(unlink(path));
	MUST(fexecve(program, (char **)ARGV(path, "sleep_once", "1000"), environ));
}

ROOT_TEST(test_offcpu_symbolizes_sleep_after_process_exit)
{
	struct process *work =
		workload_start(sleep_in_deleted_binary, (void *)create_temp_dir("private"));
	struct process *probed =
		trace_to_completion("interval = '1h'; sinks = { " JSON_SINK " };"
				    "probes = { offcpu = { pid = %d; slower_than = '900ms';"
				    "stacks = true; }; };",
				    work);
	const uint64_t sleep_ns = strtoull(get_stdout(work), NULL, 10);
	const json_t *const slow = get_records(probed, "offcpu_time type=event state=sleep");

	assert_stack_time(probed, "offcpu_stacks state=sleep",
			  UP_TO_MAIN
			  "sleep_once;sleep_long;*nanosleep;*;hrtimer_nanosleep;*schedule;",
			  sleep_ns, 10);
	assert_int_equal(get_stack_time(probed, "offcpu_stacks", "*bpf*"), 0);
	assert_true(count_samples_within(probed, SECOND * 9 / 10, sleep_ns,
					 "offcpu_time state=sleep") >= 1);
	assert_true(json_array_size(slow) >= 1);
	assert_contains(fold_frames(json_array_get(slow, json_array_size(slow) - 1)),
			"main;sleep_once;sleep_long;");
}

ROOT_TEST(test_offcpu_counts_wait_in_progress_at_shutdown)
{
	struct process *work = start_command(TARGET_PROGRAM, "sleep_once", "600000"), *probed;
	const char *const sleep_pattern = UP_TO_MAIN "sleep_once;sleep_long;*;hrtimer_nanosleep;*";
	uint64_t launched, attached, stopping, time;

	wait_until_asleep(work->pid, "target");
	launched = get_time_ns();
	probed = daemon_start(OFFCPU, work->pid);
	wait_until(get_stack_time(probed, "offcpu_stacks state=sleep", sleep_pattern));
	attached = get_time_ns();
	wait_until(get_stack_time(probed, "offcpu_stacks state=sleep", sleep_pattern) > 500 * MS);
	stopping = get_time_ns();
	daemon_stop(probed);

	time = get_stack_time(probed, "offcpu_stacks state=sleep", sleep_pattern);
	assert_in_range(time, stopping - attached, get_time_ns() - launched);
	assert_int_equal(get_total(probed, "offcpu_time"), 1);
	assert_int_equal(get_total_ns(probed, "offcpu_time state=sleep"), time);
}

ROOT_TEST(test_slow_syscall_event_has_stack)
{
	struct process *probed =
		trace_to_completion(WITH_PROBES("syscall-latency = { pid = %d; stacks = true;"
						"slower_than = '100ms'; };"),
				    prepare_command(ARGV(TARGET_PROGRAM, "sleep_once", "200")));
	const json_t *const slow = get_records(
		probed, "syscall_latency type=event syscall=clock_nanosleep comm=target");

	assert_int_equal(json_array_size(slow), 1);
	assert_contains(fold_frames(json_array_get(slow, 0)), ";main;sleep_once;sleep_long;");
}

static void set_cpu_online(void *state)
{
	const int fd = open("/sys/devices/system/cpu/cpu1/online", O_WRONLY | O_CLOEXEC);

	if (write(fd, state, 1) != 1)
		perror("cpu1/online");
	close(fd);
}

static void run_on_second_cpu(void *unused)
{
	cpu_set_t second;

	CPU_ZERO(&second);
	CPU_SET(1, &second);
	MUST(sched_setaffinity(0, sizeof(second), &second));
	MUST(execv(TARGET_PROGRAM, (char **)ARGV(TARGET_PROGRAM, "run_chain", "600000")));
}

static void test_profile_samples_cpu_after_hotplug(void)
{
	struct process *work = workload_start(run_on_second_cpu, NULL);
	struct process *probed = daemon_start(PROFILE, work->pid);

	defer_cleanup(set_cpu_online, "1");
	set_cpu_online("0");
	set_cpu_online("1");
	workload_release(work);
	wait_until(get_stack_time(probed, "cpu_stacks", build_chain_pattern()) > 20 * MS);
}

/* Runs only in the VM, because the test takes a CPU offline. */
__attribute__((constructor)) static void add_cpu_hotplug_test(void)
{
	if (getenv("PROBED_TEST_VM"))
		add_test("test_profile_samples_cpu_after_hotplug",
			 test_profile_samples_cpu_after_hotplug, true);
}

#define LOOPBACK_RPS_CPUS "/sys/class/net/lo/queues/rx-0/rps_cpus"

static void disable_packet_steering(void *unused)
{
	const int fd = open(LOOPBACK_RPS_CPUS, O_WRONLY | O_CLOEXEC);

	if (write(fd, "0", 1) != 1)
		perror(LOOPBACK_RPS_CPUS);
	close(fd);
}

static void send_datagrams(void *unused)
{
	const int fd = open_udp_to_self();

	pin_to_cpu(0);
	for (;;)
		send(fd, "x", 1, 0);
}

/* CPU 0 sends, and receive packet steering runs the NET_RX softirq on the idle CPU 1. */
static void test_profile_counts_interrupts_on_an_idle_cpu(void)
{
	struct process *const probed =
		daemon_start(WITH_PROBES("profile = { comm = 'swapper/1'; frequency = 499; };"));

	sleep_for_ns(300 * MS);
	defer_cleanup(disable_packet_steering, NULL);
	write_file(LOOPBACK_RPS_CPUS, "2");
	workload_release(workload_start(send_datagrams, NULL));
	wait_until(get_stack_time(probed, "cpu_stacks", "*;do_idle;*;net_rx_action;*") > 10 * MS);
	daemon_stop(probed);
	assert_stack_fraction(probed, "*", "*@(softirq|sysvec|interrupt|irq_exit|_irq_handler)*",
			      100);
}

/* Runs only in the VM, because a real host may have no idle CPU. */
__attribute__((constructor)) static void add_idle_cpu_test(void)
{
	if (getenv("PROBED_TEST_VM"))
		add_test("test_profile_counts_interrupts_on_an_idle_cpu",
			 test_profile_counts_interrupts_on_an_idle_cpu, true);
}
