// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the values that offcpu and profile report, and of the symbol helper's life cycle. */
#include "support.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define CHAIN "_start;*;main;run_chain;link00;*;link94;spin_cpu;*"

ROOT_TEST(test_profile_measures_three_to_one_cpu_split)
{
	struct process *probed = trace_to_completion(
		PROFILE, prepare_command(ARGV(TARGET_PROGRAM, "run_split", "1600")));
	const uint64_t minor =
		get_stack_time(probed, "cpu_stacks", "*;run_split;spin_minor_part;spin_cpu;*");

	assert_stack_time(probed, "cpu_stacks", "*;run_split;spin_major_part;spin_cpu;*", 3 * minor,
			  10);
	assert_stack_time(probed, "cpu_stacks", "_start;*", 1600 * MS, 10);
}

ROOT_TEST(test_profile_does_not_sample_or_wake_sleeping_process)
{
	struct process *work = start_command(TARGET_PROGRAM, "sleep_once", "600000"), *probed;
	const char *before;

	wait_until_asleep(work->pid, "target");
	before = read_file(format_text("/proc/%d/schedstat", work->pid));
	probed = daemon_start(PROFILE, work->pid);
	sleep_for_ns(200 * MS);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "cpu_stacks"), 0);
	assert_string_equal(read_file(format_text("/proc/%d/schedstat", work->pid)), before);
}

ROOT_TEST(test_offcpu_samples_short_waits_without_bias)
{
	struct process *work = prepare_command(ARGV(TARGET_PROGRAM, "alternate_sleeps", "2000"));
	struct process *probed = trace_to_completion(
		WITH_PROBES("offcpu = { pid = %d; max_stacks = 1000; };"), work);
	const uint64_t exact = get_total_ns(probed, "offcpu_time");
	char *rest;
	const uint64_t in_long = strtoull(get_stdout(work), &rest, 10),
		       in_short = strtoull(rest, NULL, 10);

	assert_stack_time(probed, "offcpu_stacks", "*", exact, 2);
	assert_stack_time(probed, "offcpu_stacks", "_start;*;alternate_sleeps;sleep_long;*",
			  in_long, 10);
	assert_stack_time(probed, "offcpu_stacks", "_start;*;alternate_sleeps;sleep_short;*",
			  in_short, 25);
}

static void sleep_with_distinct_comms(void *unused)
{
	for (int i = 0; i < 3000; i++) {
		set_comm(format_text("sleep_once %d", i));
		sleep_for_ns(200 * US);
	}
}

/* Every wait has a distinct comm, so each record corresponds to one captured stack. */
ROOT_TEST(test_offcpu_respects_max_stacks)
{
	const uint64_t start_ns = get_time_ns();
	struct process *probed = trace_to_completion(
		WITH_PROBES("offcpu = { pid = %d; max_stacks = 50; by = 'comm'; };"),
		workload_start(sleep_with_distinct_comms, NULL));

	assert_in_range(json_array_size(get_records(probed, "offcpu_stacks comm=sleep_once*")), 20,
			50 * (get_time_ns() - start_ns + 2 * SECOND) / SECOND);
	assert_true(get_total(probed, "offcpu_time") >= 2900);
}

ROOT_TEST(test_offcpu_sums_3000_sleeping_threads)
{
	struct process *work = start_command(TARGET_PROGRAM, "start_sleepers", "600000", "2999"),
		       *probed;

	wait_until(strstr(get_stdout(work), "ready"));
	wait_until_asleep(work->pid, "target");
	probed = daemon_start("interval = '1h'; sinks = { " JSON_SINK " };"
			      "probes = { offcpu = { pid = %d; }; };",
			      work->pid);
	sleep_for_ns(300 * MS);
	daemon_stop(probed);
	assert_true(get_total(probed, "offcpu_time") >= 3000);
	/*
	 * Under load, the daemon may exit before the last stacks are unwound, and count them as
	 * lost.
	 */
	if (!get_total(probed, "lost reason=unfinished_stack"))
		assert_stack_time(probed, "offcpu_stacks", "*;sleep_in_thread;sleep_long;*",
				  get_total_ns(probed, "offcpu_time"), 5);
	assert_true(get_stack_time(probed, "offcpu_stacks", "*;sleep_in_thread;sleep_long;*"));
}

ROOT_TEST(test_offcpu_counts_wait_once_across_reloads)
{
	struct process *work = start_command(TARGET_PROGRAM, "sleep_once", "600000"), *probed;
	uint64_t launched, ready, stopping;

	wait_until_asleep(work->pid, "target");
	launched = get_time_ns();
	probed = daemon_start(OFFCPU, work->pid);
	ready = get_time_ns();
	for (int i = 0; i < 5; i++) {
		const uint64_t before = get_stack_time(probed, "offcpu_stacks", "*;sleep_long;*");

		wait_until(get_stack_time(probed, "offcpu_stacks", "*;sleep_long;*") >
			   before + 100 * MS);
		daemon_reload(probed, WITH_PROBES("offcpu = { pid = %d; max_stacks = %d; };"),
			      work->pid, 100 + i);
	}
	stopping = get_time_ns();
	daemon_stop(probed);
	assert_in_range(get_total_ns(probed, "offcpu_time"), (stopping - ready) * 9 / 10,
			get_time_ns() - launched);
	assert_stack_time(probed, "offcpu_stacks", "*;sleep_long;*",
			  get_total_ns(probed, "offcpu_time"), 1);
	assert_int_equal(get_total(probed, "lost reason=reload"), 0);
}

static void spin_on_first_cpu(void *unused)
{
	pin_to_cpu(0);
	MUST(execv(TARGET_PROGRAM, (char **)ARGV(TARGET_PROGRAM, "run_chain", "300")));
}

ROOT_TEST(test_offcpu_distinguishes_preemption_from_sleep)
{
	struct process *work = workload_start(spin_on_first_cpu, NULL);
	struct process *competitor = workload_start(spin_on_first_cpu, NULL);
	struct process *probed = daemon_start(OFFCPU, work->pid);

	workload_release(competitor);
	workload_finish(work);
	daemon_stop(probed);
	assert_true(get_stack_time(probed, "offcpu_stacks state=preempted", CHAIN) > 100 * MS);
	assert_int_equal(get_stack_time(probed, "offcpu_stacks state=sleep", "*;spin_cpu;*"), 0);
}

TEST(test_stacks_option_requires_events_in_task_context)
{
	const char *config = write_config_file(WITH_PROBES(
		"runq = { slower_than = '1ms'; stacks = true; }; offcpu = { stacks = true; };"));
	struct process *check = run_command(PROBED, "check", "-c", config);

	assert_int_equal(check->status, 1);
	assert_contains(get_stderr(check), "runq");
	assert_contains(get_stderr(check), "needs slower_than");
}

ROOT_TEST(test_helper_runs_unprivileged_and_only_for_stacks)
{
	struct process *work = start_command(TARGET_PROGRAM, "run_chain", "600000");
	struct process *probed = daemon_start(WITH_PROBES("runq = { pid = %d; };"), work->pid);
	const char *status;
	pid_t helper;

	assert_int_equal(find_symbol_helper(probed), 0);
	daemon_reload(probed, PROFILE, work->pid);
	wait_until(get_stack_time(probed, "cpu_stacks", CHAIN));
	wait_until((helper = find_symbol_helper(probed)));
	status = read_file(format_text("/proc/%d/status", helper));
	assert_contains(status, "Uid:\t65534\t65534\t65534\t65534\n");
	assert_contains(status, "CapPrm:\t0000000000000000\n");
	assert_contains(status, "NoNewPrivs:\t1\nSeccomp:\t2\n");

	daemon_reload(probed, WITH_PROBES("runq = { pid = %d; };"), work->pid);
	wait_until(kill(helper, 0) != 0);
}

static void assert_helper_restarts_after(int signal)
{
	struct process *work = start_command(TARGET_PROGRAM, "run_chain", "600000");
	struct process *probed = daemon_start(WITH_PROBES("profile = { pid = %d; };"), work->pid);
	pid_t first, second;
	uint64_t before;

	wait_until(get_stack_time(probed, "cpu_stacks", CHAIN));
	wait_until((first = find_symbol_helper(probed)));
	MUST(kill(first, signal));
	wait_until((second = find_symbol_helper(probed)) && second != first);
	before = get_stack_time(probed, "cpu_stacks", CHAIN);
	wait_until(get_stack_time(probed, "cpu_stacks", CHAIN) > before + 100 * MS);
	daemon_stop(probed);
	assert_contains(get_stderr(probed), "symbol helper crashed or hung");
	assert_int_equal(get_total(probed, "lost reason=unknown_stack"), 0);
}

ROOT_TEST(test_crashed_helper_is_restarted)
{
	assert_helper_restarts_after(SIGSEGV);
}

ROOT_TEST(test_hung_helper_is_restarted)
{
	assert_helper_restarts_after(SIGSTOP);
}

static void use_missing_helper(void *unused)
{
	setenv("PROBED_SYMBOL_HELPER", "/nonexistent", 1);
}

ROOT_TEST(test_cpu_time_is_counted_without_helper)
{
	struct process *work = prepare_command(ARGV(TARGET_PROGRAM, "run_chain", "300"));
	struct process *probed = daemon_launch((struct launch){ .prepare = use_missing_helper },
					       write_config_file(PROFILE, work->pid));

	workload_finish(work);
	daemon_stop(probed);
	assert_true(get_stack_time(probed, "cpu_stacks", "\\[unknown];*") > 200 * MS);
	assert_true(get_total(probed, "lost reason=unknown_stack") > 200);
	assert_int_equal(count_occurrences(get_stderr(probed), "cannot run /nonexistent"), 1);
}

static void become_capable_user(void *unused)
{
	static const int needed[] = { CAP_BPF,	  CAP_PERFMON,	       CAP_SYS_PTRACE,
				      CAP_SYSLOG, CAP_DAC_READ_SEARCH, CAP_SYS_ADMIN };
	const bool paranoid =
		strtol(read_file("/proc/sys/kernel/perf_event_paranoid"), NULL, 10) > 2;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const size_t count = COUNT_OF(needed) - !paranoid;

	MUST(prctl(PR_SET_KEEPCAPS, 1));
	drop_privilege(unused);
	for (size_t i = 0; i < count; i++) {
		struct __user_cap_data_struct *const set = &sets[CAP_TO_INDEX(needed[i])];

		set->effective = set->inheritable = set->permitted |= CAP_TO_MASK(needed[i]);
	}
	MUST(syscall(SYS_capset, &header, sets));
	for (size_t i = 0; i < count; i++)
		MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, needed[i], 0, 0));
}

ROOT_TEST(test_non_root_user_with_capabilities_gets_stacks)
{
	struct process *work = start_command(TARGET_PROGRAM, "sleep_once", "600000");
	struct process *probed = daemon_launch((struct launch){ .prepare = become_capable_user },
					       write_config_file(OFFCPU, work->pid));
	pid_t helper;

	wait_until(get_stack_time(probed, "offcpu_stacks",
				  "_start;*;sleep_long;*;hrtimer_nanosleep;*"));
	wait_until((helper = find_symbol_helper(probed)));
	assert_contains(read_file(format_text("/proc/%d/status", helper)),
			"CapInh:\t0000000000000000\nCapPrm:\t0000000000000000\n");
}

static void run_many_names_and_then_chain(void *unused)
{
	for (int i = 0; i < 100; i++) {
		set_comm(format_text("step %d", i));
		spin_for_ns(3 * MS);
	}
	MUST(execv(TARGET_PROGRAM, (char **)ARGV(TARGET_PROGRAM, "run_chain", "500")));
}

/* With max_series = 1, the table holds 16 stacks. */
ROOT_TEST(test_profile_keeps_a_function_that_runs_after_its_table_is_full)
{
	struct process *const probed = trace_to_completion(
		"interval = '1h'; sinks = { " JSON_SINK " }; probes = { profile = {"
		"pid = %d; frequency = 997; by = 'comm'; max_series = 1; }; };",
		workload_start(run_many_names_and_then_chain, NULL));

	assert_stack_time(probed, "cpu_stacks", CHAIN, 500 * MS, 20);
	assert_true(get_stack_time(probed, "cpu_stacks", "\\[other];") > 100 * MS);
	assert_in_range(json_array_size(get_records(probed, "cpu_stacks")), 16, 17);
}
