// SPDX-License-Identifier: BSD-2-Clause
/* Stacks of CPython programs. $PROBED_TEST_PYTHON selects another interpreter than the system's. */
#include "support.h"

#include <fnmatch.h>

#define SYSTEM_PYTHON "/usr/bin/python3"
#define PYTHON (getenv("PROBED_TEST_PYTHON") ?: SYSTEM_PYTHON)
#define SCRIPT get_source_path("tests/core/stacks/programs/work.py")
#define WORKLOAD(function) PYTHON, "-IS", SCRIPT, function

#define FRAME(name) name " (work.py);"
#define MAIN "[!\\[]*;Py_BytesMain;*;" FRAME("<module>")
#define IN_SPIN_CPU "*;" FRAME("spin_cpu") "*"
/* Each `*` matches the native frames between two calls of the interpreter loop. */
#define CALLBACK_STACK                                                         \
	MAIN FRAME("run_callbacks") "*;" FRAME("generate_handlers") "*" FRAME( \
		"Handler.__init__") "*;" FRAME("Handler.compute_key") FRAME("spin_cpu") "*"
#define SLEEP_STACK(function) MAIN FRAME(function) "*clock_nanosleep*"
#define PYTHON_HINT "Python frames need CPython 3.11 to 3.14"

/* The base of the fraction is all CPU time, except for the interpreter's start and shutdown. */
static void assert_script_fraction(struct process *probed, const char *pattern)
{
	assert_stack_fraction(
		probed,
		"!(*;Py_InitializeFromConfig;*|*;Py_FinalizeEx;*|*execve*|*do_exit*|*_dl_*)",
		pattern, 95);
}

ROOT_TEST(test_python_frames_are_merged_with_native_frames)
{
	struct process *probed = profile_command(ARGV(WORKLOAD("run_callbacks")));

	assert_script_fraction(probed, CALLBACK_STACK);
	assert_stack_fraction(probed, IN_SPIN_CPU,
			      "*;_PyEval_EvalFrameDefault;" FRAME("Handler.compute_key") "*", 95);
	assert_lacks(get_stderr(probed), PYTHON_HINT);
}

/* Under emulation, 997 samples a second leave the workload almost no CPU time. */
ROOT_TEST(test_default_frequency_samples_have_python_frames)
{
	struct process *probed =
		trace_to_completion(WITH_PROBES("profile = { pid = %d; };"),
				    prepare_command(ARGV(WORKLOAD("run_callbacks"))));

	assert_stack_fraction(probed, "*;_PyRun_SimpleFileObject;*PyEval_EvalCode;*",
			      CALLBACK_STACK, 90);
}

/* 3.11 ignores the option. */
ROOT_TEST(test_perf_trampolines_do_not_truncate_stacks)
{
	struct process *work =
		prepare_command(ARGV(PYTHON, "-IS", "-Xperf", SCRIPT, "run_callbacks"));
	struct process *probed = trace_to_completion(PROFILE, work);

	unlink(format_text("/tmp/perf-%d.map", work->pid));
	assert_script_fraction(probed,
			       MAIN "*" FRAME("Handler.compute_key") "*" FRAME("spin_cpu") "*");
}

ROOT_TEST(test_thread_has_only_its_own_python_frames)
{
	struct process *probed = profile_command(ARGV(WORKLOAD("run_thread")));

	assert_script_fraction(probed, "*clone*;" FRAME("run_thread.<locals>.run_worker")
					       FRAME("spin_cpu") "*");
	assert_int_equal(get_stack_time(probed, "cpu_stacks", "*<module>*spin_cpu*"), 0);
}

ROOT_TEST(test_forked_child_in_pid_namespace_has_python_frames)
{
	struct cgroup *cgroup = cgroup_new("python");
	struct process *work = prepare_command(
		ARGV("unshare", "--pid", "--mount", "--fork", WORKLOAD("run_child")));
	struct process *probed = daemon_start(
		WITH_PROBES("profile = { cgroup = '%s'; frequency = 997; };"), cgroup->path);

	cgroup_enter(cgroup, work->pid);
	workload_finish(work);
	daemon_stop(probed);
	assert_script_fraction(probed, MAIN FRAME("run_child") FRAME("spin_cpu") "*");
}

ROOT_TEST(test_deep_recursion_keeps_innermost_frames_and_is_marked_truncated)
{
	struct process *probed = profile_command(ARGV(WORKLOAD("run_recursion")));

	assert_script_fraction(probed,
			       "\\[truncated];*;" FRAME("run_recursion") FRAME("spin_cpu") "*");
	assert_true(get_total(probed, "lost reason=truncated_stack") > 0);
}

ROOT_TEST(test_non_ascii_and_long_names_are_decoded)
{
	struct process *probed = profile_command(ARGV(WORKLOAD("run_unusual_names")));

	assert_script_fraction(probed,
			       MAIN "*;größe (é.py);*;計算 (🐍.py);*;...xxx*xend (long.py);*");
}

ROOT_TEST(test_reused_code_address_never_gets_stale_name)
{
	struct process *probed = profile_command(ARGV(WORKLOAD("run_reused_code")));

	assert_stack_fraction(probed, "*.spin_even *", "*;even (even.py);*.spin_even *", 100);
	assert_stack_fraction(probed, "*.spin_odd *", "*;odd (odd.py);*.spin_odd *", 100);
}

ROOT_TEST(test_finished_wait_has_python_frames)
{
	struct process *probed =
		trace_to_completion(OFFCPU, prepare_command(ARGV(WORKLOAD("sleep_briefly"))));

	assert_stack_fraction(probed, "*clock_nanosleep*", SLEEP_STACK("sleep_briefly"), 95);
}

ROOT_TEST(test_wait_in_progress_has_python_frames)
{
	struct process *work = start_command(WORKLOAD("sleep_forever"));
	struct process *probed = daemon_start(OFFCPU, work->pid);

	wait_until(get_stack_time(probed, "offcpu_stacks", "*clock_nanosleep*") > 200 * MS);
	assert_stack_fraction(probed, "*clock_nanosleep*", SLEEP_STACK("sleep_forever"), 100);
}

ROOT_TEST(test_slow_syscall_event_has_python_frames)
{
	struct process *probed = trace_to_completion(
		WITH_PROBES(
			"syscall-latency = { pid = %d; slower_than = '250ms'; stacks = true; };"),
		prepare_command(ARGV(WORKLOAD("sleep_briefly"))));
	const json_t *const events =
		get_records(probed, "syscall_latency type=event syscall=clock_nanosleep");

	assert_int_equal(json_array_size(events), 1);
	assert_int_equal(
		fnmatch(SLEEP_STACK("sleep_briefly"), fold_frames(json_array_get(events, 0)), 0),
		0);
}

ROOT_TEST(test_text_output_omits_interpreter_frames)
{
	const char *const text =
		get_stdout(run_command(PROBED, "run", "offcpu", "--", WORKLOAD("sleep_briefly")));

	assert_contains(
		text,
		"clock_nanosleep\n      <- sleep_briefly (work.py)\n      <- <module> (work.py)\n");
}

ROOT_TEST(test_why_shows_python_frames_without_interpreter_frames)
{
	const char *const script = "import time\n"
				   "def handle_request(index):\n"
				   "    sum(range(20000000 if index % 40 == 39 else 20000))\n"
				   "for index in range(200):\n"
				   "    handle_request(index)\n"
				   "    time.sleep(0.002)\n";

	assert_contains(get_stdout(run_command(PROBED, "why", "--", PYTHON, "-ISc", script)),
			" handle_request (<string>) <- <module> (<string>)");
}

/* The copy has the struct layouts of a supported version, so only the version check rejects it. */
ROOT_TEST(test_unknown_version_gets_native_frames_and_one_hint)
{
	struct process *probed;

	run_shell(SYSTEM_PYTHON
		  " -c 'import sys\n"
		  "binary = open(sys.executable, \"rb\").read()\n"
		  "old, new = (v.to_bytes(8, \"little\") for v in (sys.hexversion, 0x036300f0))\n"
		  "open(\"python\", \"wb\").write(binary.replace(old, new))'; chmod +x python");
	probed = profile_command(ARGV(get_temp_path("python"), "-IS", SCRIPT, "run_callbacks"));
	assert_script_fraction(probed, "_start;*;_PyEval_EvalFrameDefault;*");
	assert_int_equal(get_stack_time(probed, "cpu_stacks", "*work.py*"), 0);
	assert_int_equal(count_occurrences(get_stderr(probed), PYTHON_HINT), 1);
}
