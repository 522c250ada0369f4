// SPDX-License-Identifier: BSD-2-Clause
/*
 * Measures the cost of stacks: offcpu per event, and profile with every CPU busy at a depth of 50
 * frames.
 */
#include "../core/stacks/support.h"
#include "bench.h"

#include <bpf/bpf.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <time.h>

#define WINDOW_SECONDS 10

ROW(offcpu, &pipe_ping_pong, "offcpu = { pid = $PID; };", "offcputime -p $PID", 0.15,
    .silent_peer = true)

static uint64_t get_cumulative_cost(struct process *probed)
{
	pid_t helper;

	wait_until((helper = find_symbol_helper(probed)));
	return get_cpu_time(probed->pid) + get_cpu_time(helper) +
	       get_program_time_ns(read_object_ids(probed, "prog_id"));
}

/* Returns the total CPU time of the exited `process` and its children. */
static uint64_t get_lifetime_cost(const struct process *process)
{
	struct rusage used;
	siginfo_t info;

	MUST(syscall(SYS_waitid, P_PID, process->pid, &info, WEXITED | WNOWAIT, &used));
	return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * SECOND +
	       (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * US;
}

struct busy_program {
	const char *row_name;
	const char *path; /* NULL for TARGET_PROGRAM */
	const char *arguments[2];
	const char *stack_pattern;
	double max_cost_ratio;
};

static const struct busy_program native_program = {
	"profile", NULL, { "run_chain", "600000" }, "_start;*", 1
};
static const struct busy_program python_program = {
	"Python",
	"/usr/bin/python3",
	{ "-c", "def recurse(depth): return recurse(depth - 1) if depth else sum(range(99999))\n"
		"while True: recurse(50)" },
	"_start;*;recurse (<string>);*",
	0.5,
};

/* Starts one busy process per CPU, and returns their comma-separated pids. */
static const char *keep_cpus_busy(const char *name, const struct busy_program *program)
{
	const char *pids = "";

	MUST(symlink(program->path ?: TARGET_PROGRAM, get_temp_path(name)));
	for (int cpu = 0; cpu < get_nprocs(); cpu++)
		pids = format_text("%s,%d", pids,
				   start_command(get_temp_path(name), program->arguments[0],
						 program->arguments[1])
					   ->pid);
	return pids + 1;
}

static struct process *start_profile(const char *name, int frequency)
{
	defer_close(bpf_enable_stats(BPF_STATS_RUN_TIME));
	return daemon_start("interval = '%ds'; sinks = { " JSON_SINK " };"
			    "probes = { profile = { comm = '%s'; frequency = %d; }; };",
			    WINDOW_SECONDS, name, frequency);
}

/* The measurement window is one interval long and contains one report. */
ROOT_TEST(profile_steady_state)
{
	const char *const name = make_unique_comm("busy");
	struct process *probed;
	uint64_t cost;

	keep_cpus_busy(name, &native_program);
	probed = start_profile(name, 49);
	sleep_for_ns(SECOND);
	cost = get_cumulative_cost(probed);
	sleep_for_ns(WINDOW_SECONDS * SECOND);
	cost = get_cumulative_cost(probed) - cost;
	assert_stack_fraction(probed, "*", "_start;*;link94;spin_cpu;*", 99);
	printf("profile at 49 Hz         %7.2f %% of a core (target 1), with %d CPUs busy\n",
	       100.0 * (double)cost / (WINDOW_SECONDS * SECOND), get_nprocs());
	assert_true(100 * cost < WINDOW_SECONDS * SECOND);
}

/*
 * Measures both tools from start to exit. Only probed's cost includes time in the timer interrupt.
 */
static void compare_with_perf(const struct busy_program *program, int frequency)
{
	const char *const name = make_unique_comm("busy"), *const pids =
								   keep_cpus_busy(name, program);
	struct process *probed = start_profile(name, frequency), *perf;
	uint64_t probed_ns, perf_ns;
	double probed_samples, perf_samples;

	sleep_for_ns(WINDOW_SECONDS * SECOND / 2);
	probed_ns = get_program_time_ns(read_object_ids(probed, "prog_id"));
	daemon_stop(probed);
	probed_ns += get_lifetime_cost(probed);
	probed_samples = (double)get_stack_time(probed, "cpu_stacks", program->stack_pattern) *
			 frequency / SECOND;

	perf = run_command(
		"sh", "-ec",
		format_text(
			"perf record -qN -e cpu-clock -F %d --call-graph dwarf -p %s -o $0 sleep %d;"
			"perf script -i $0 --no-inline >$0.text; grep -c ' _start+' $0.text",
			frequency, pids, WINDOW_SECONDS / 2),
		get_temp_path("perf.data"));
	assert_int_equal(perf->status, 0);
	perf_ns = get_lifetime_cost(perf);
	perf_samples = strtod(get_stdout(perf), NULL);

	printf("%-7s at %3d Hz        %7.0f us a sample; perf record and script %.0f: %.2fx (target 0.5)\n",
	       program->row_name, frequency, (double)probed_ns / US / probed_samples,
	       (double)perf_ns / US / perf_samples,
	       (double)probed_ns / probed_samples / ((double)perf_ns / perf_samples));
	assert_true((double)probed_ns / probed_samples <
		    program->max_cost_ratio * (double)perf_ns / perf_samples);
}

ROOT_TEST(profile_versus_perf_at_49_hz)
{
	compare_with_perf(&native_program, 49);
}

ROOT_TEST(profile_versus_perf_at_997_hz)
{
	compare_with_perf(&native_program, 997);
}

ROOT_TEST(test_python_sample_costs_half_of_perf)
{
	compare_with_perf(&python_program, 997);
}
