// SPDX-License-Identifier: BSD-2-Clause
/* Tests of unwinding and symbolization for native, stripped and JIT-compiled code. */
#include "support.h"

#include <time.h>

#define CHAIN "_start;*;main;run_chain;link00;*;link94;spin_cpu;*"
#define ROOTED "[!\\[]*"

static void remove_file(void *path)
{
	unlink(path);
}

static void remove_perf_map(const struct process *work)
{
	defer_cleanup(remove_file, format_text("/tmp/perf-%d.map", work->pid));
}

ROOT_TEST(test_thread_is_unwound_after_main_thread_exits)
{
	struct process *work = start_command(TARGET_PROGRAM, "thread", "600000"), *probed;

	wait_until(strstr(read_file(format_text("/proc/%d/stat", work->pid)), ") Z "));
	probed = daemon_start(PROFILE, work->pid);
	wait_until(get_stack_time(probed, "cpu_stacks",
				  "*;run_chain_in_thread;run_chain;*;spin_cpu;*") > 50 * MS);
	assert_stack_fraction(probed, "*", ROOTED, 100);
}

ROOT_TEST(test_signal_handler_unwinds_to_interrupted_code)
{
	assert_stack_fraction(
		profile_command(ARGV(TARGET_PROGRAM, "raise_signal", "100")), "*;spin_cpu;*",
		"_start;*;main;raise_signal;raise;*\\[signal];on_signal;spin_cpu;*", 100);
}

ROOT_TEST(test_vdso_is_unwound_and_symbolized)
{
	struct process *probed = profile_command(ARGV(TARGET_PROGRAM, "read_clocks", "300"));

	assert_stack_fraction(probed, "*", "_start;*;main;read_clocks;*", 95);
	assert_stack_fraction(probed, "*", "*;read_clocks;*clock_gettime;*@(vdso|clock_gettime)*",
			      20);
}

ROOT_TEST(test_cplusplus_and_rust_names_are_demangled)
{
	assert_stack_fraction(
		profile_command(ARGV(TARGET_PROGRAM, "call_mangled", "100")), "*;spin_cpu;*",
		"*;shop::Cart<int>::total;crate::module::work;mycrate::foo::bar;spin_cpu;*", 100);
}

ROOT_TEST(test_truncated_stack_is_marked_and_counted)
{
	struct process *deep = profile_command(ARGV(TARGET_PROGRAM, "run_recursion", "100", "300"));
	struct process *deeper =
		profile_command(ARGV(TARGET_PROGRAM, "run_recursion", "100", "1000"));

	assert_stack_fraction(deep, "*;spin_cpu;*", "_start;*;descend_stack;spin_cpu;*", 100);
	assert_stack_fraction(deeper, "*;spin_cpu;*", "\\[truncated];descend_stack;*;spin_cpu;*",
			      100);
	assert_int_equal(get_total(deeper, "lost reason=truncated_stack") * (SECOND / 997),
			 get_stack_time(deeper, "cpu_stacks", "\\[truncated];*"));
}

ROOT_TEST(test_library_loaded_at_reused_address_has_own_symbols)
{
	struct process *probed =
		profile_command(ARGV(TARGET_PROGRAM, "call_libraries", "130",
				     get_build_path("tests/core/stacks/first.so"),
				     get_build_path("tests/core/stacks/other.so"),
				     get_build_path("tests/core/stacks/first.so")));
	const uint64_t other = get_stack_time(probed, "cpu_stacks", "_start;*;in_other;spin_cpu;*");

	assert_stack_time(probed, "cpu_stacks", "_start;*;in_first;spin_cpu;*", 2 * other, 25);
	assert_stack_fraction(probed, "*;spin_cpu;*", "_start;*;call_libraries;in_?????;spin_cpu;*",
			      100);
}

ROOT_TEST(test_short_lived_processes_are_symbolized)
{
	struct process *probed = trace_to_completion(
		WITH_PROBES("profile = { pid = %d; children = true; frequency = 997; };"),
		prepare_command(ARGV(TARGET_PROGRAM, "spawn_children", "300")));

	assert_true(get_stack_time(probed, "cpu_stacks", CHAIN) > 200 * MS);
	assert_stack_fraction(probed, "*", "!(\\[unknown]*|*target+0x*)", 99);
}

/*
 * The stack is captured when the sleep ends, and the process exits immediately afterwards. The
 * daemon must open each binary during the sleep, so the daemon and the helper run at real-time
 * priority.
 */
ROOT_TEST(test_deleted_short_lived_binaries_are_symbolized)
{
	const char *const script =
		format_text("cd %s; for i in $(seq 20); do cp %s $i; exec 3<$i; rm $i;"
			    "/proc/self/fd/3 sleep_once 40; done",
			    get_temp_path("."), TARGET_PROGRAM);
	struct process *const work = prepare_command(ARGV("sh", "-ec", script));
	struct process *const probed = daemon_launch(
		(struct launch){ .prepare = set_realtime_priority },
		write_config_file("interval = '1h'; sinks = { " JSON_SINK " };"
				  "probes = { offcpu = { pid = %d; children = true; }; };",
				  work->pid));

	workload_finish(work);
	daemon_stop(probed);
	assert_stack_fraction(probed, "*;hrtimer_nanosleep;*", "_start;*;sleep_once;sleep_long;*",
			      70);
}

ROOT_TEST(test_replaced_binary_keeps_original_symbols)
{
	struct process *work, *probed;

	run_shell(format_text("cp %s program", TARGET_PROGRAM));
	work = start_command(get_temp_path("program"), "sleep_once", "600000");
	wait_until_asleep(work->pid, "program");
	run_shell(format_text("rm program; objcopy --redefine-sym sleep_long=impostor %s program",
			      TARGET_PROGRAM));
	probed = daemon_start(OFFCPU, work->pid);
	wait_until(get_stack_time(probed, "offcpu_stacks", "_start;*;sleep_once;sleep_long;*"));
}

ROOT_TEST(test_function_without_symbol_is_shown_as_offset)
{
	struct process *probed;

	run_shell(format_text("objcopy --strip-symbol=spin_cpu %s program", TARGET_PROGRAM));
	probed = profile_command(ARGV(get_temp_path("program"), "run_chain", "100"));
	assert_stack_fraction(
		probed, "*;link94;?*",
		format_text("_start;*;link94;program+0x%llx;*",
			    strtoull(get_stdout(run_command("sh", "-c",
							    format_text("nm %s | grep -w spin_cpu",
									TARGET_PROGRAM))),
				     NULL, 16)),
		100);
}

ROOT_TEST(test_debug_file_is_used_only_for_matching_binary)
{
	run_shell(format_text(
		"objcopy --only-keep-debug %s symbols;"
		"objcopy -S --add-gnu-debuglink=symbols %s program;"
		"objcopy -S -R .note.gnu.build-id --add-gnu-debuglink=symbols %s anonymous",
		TARGET_PROGRAM, TARGET_PROGRAM, TARGET_PROGRAM));
	assert_stack_fraction(profile_command(ARGV(get_temp_path("program"), "run_chain", "100")),
			      "*", CHAIN, 80);
	assert_stack_fraction(profile_command(ARGV(get_temp_path("anonymous"), "run_chain", "100")),
			      "*", CHAIN, 80);

	run_shell("echo >>symbols");
	assert_stack_fraction(profile_command(ARGV(get_temp_path("anonymous"), "run_chain", "100")),
			      "*", "anonymous+0x*;anonymous+0x*", 80);
}

ROOT_TEST(test_mini_debug_info_provides_symbols)
{
	run_shell(format_text("objcopy --only-keep-debug %s mini; strip -g mini; xz mini;"
			      "objcopy -S --add-section .gnu_debugdata=mini.xz %s program",
			      TARGET_PROGRAM, TARGET_PROGRAM));
	assert_stack_fraction(profile_command(ARGV(get_temp_path("program"), "run_chain", "100")),
			      "*", CHAIN, 80);
}

/*
 * Each template argument repeats the previous argument three times, so demangling takes exponential
 * time.
 */
static const char *build_exponential_name(void)
{
	const char *name = "_Z1fI1AIiiE";

	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
		name = format_text("%sS0_IS%c_S%c_S%c_E", name, *digit, *digit, *digit);
	return format_text("%sEvv", name);
}

ROOT_TEST(test_helper_hang_affects_only_offending_binary)
{
	const char *const comm = make_unique_comm("");
	struct process *probed;

	run_shell(
		format_text("mkdir bad; objcopy --redefine-sym spin_cpu=%s %s 'bad/%s'; cp %s '%s'",
			    build_exponential_name(), TARGET_PROGRAM, comm, TARGET_PROGRAM, comm));
	probed = daemon_start(WITH_PROBES("profile = { comm = '%s'; };"), comm);
	start_command(get_temp_path(format_text("bad/%s", comm)), "run_split", "600000");
	start_command(get_temp_path(comm), "run_chain", "600000");
	wait_until(get_stack_time(probed, "cpu_stacks", format_text("\\[truncated];%s+0x*", comm)) >
		   SECOND);
	daemon_stop(probed);
	assert_true(get_stack_time(probed, "cpu_stacks", CHAIN) > SECOND / 2);
	assert_int_equal(count_occurrences(get_stderr(probed), "crashed or hung"), 1);
}

/*
 * Only the exponential name costs a helper 150 ms of CPU time. An exited helper has no CPU clock.
 */
static bool is_helper_stuck(pid_t helper)
{
	struct timespec used;
	clockid_t clock;

	return !clock_getcpuclockid(helper, &clock) && !clock_gettime(clock, &used) &&
	       used.tv_sec * SECOND + used.tv_nsec > 150 * MS;
}

static pid_t wait_for_stuck_helper(const struct process *probed, pid_t previous)
{
	pid_t helper;

	wait_until((helper = find_symbol_helper(probed)) && helper != previous &&
		   is_helper_stuck(helper));
	return helper;
}

static struct process *profile_exponential_name(void)
{
	run_shell(format_text("objcopy --redefine-sym spin_cpu=%s %s program",
			      build_exponential_name(), TARGET_PROGRAM));
	return daemon_start(WITH_PROBES("profile = { pid = %d; };"),
			    start_command(get_temp_path("program"), "run_split", "600000")->pid);
}

ROOT_TEST(test_binary_is_skipped_after_two_helper_crashes)
{
	struct process *const probed = profile_exponential_name();
	pid_t helper = 0;

	for (int crash = 0; crash < 2; crash++) {
		helper = wait_for_stuck_helper(probed, helper);
		MUST(kill(helper, SIGSEGV));
	}
	wait_until(kill(helper, 0) != 0);
	wait_until((helper = find_symbol_helper(probed)));
	wait_until(get_stack_time(probed, "cpu_stacks", "\\[truncated];program+0x*"));
	assert_int_equal(find_symbol_helper(probed), helper);
	assert_int_equal(get_total(probed, "lost reason=unknown_stack"), 0);
}

ROOT_TEST(test_binary_is_retried_after_helper_sigkill)
{
	struct process *const probed = profile_exponential_name();
	pid_t helper = 0;

	for (int round = 0; round < 3; round++)
		MUST(kill(helper = wait_for_stuck_helper(probed, helper), SIGKILL));
	assert_true(get_stack_time(probed, "cpu_stacks", "\\[truncated];program+0x*") > 0);
}

ROOT_TEST(test_jit_code_uses_latest_perf_map_entry)
{
	struct process *work = prepare_command(
		ARGV(TARGET_PROGRAM, "run_jit_code", "200", "old code", "new <code>"));
	struct process *probed;

	remove_perf_map(work);
	probed = trace_to_completion(PROFILE, work);
	assert_stack_fraction(probed, "*;spin_cpu;*",
			      "_start;*;main;run_jit_code;@(old code|new <code>);spin_cpu;*", 100);
	assert_stack_fraction(probed, "*;spin_cpu;*", "*;new <code>;spin_cpu;*", 35);
}

ROOT_TEST(test_early_entries_of_a_large_perf_map_are_kept)
{
	struct process *work = start_command(TARGET_PROGRAM, "run_jit_code", "600000",
					     "early entry"),
		       *probed;
	const char *map = format_text("/tmp/perf-%d.map", work->pid);

	remove_perf_map(work);
	wait_until(get_cpu_time(work->pid) > 20 * MS);
	run_shell(format_text("seq -f '%%.0f0 8 %0100d' 10000 400000 >>%s", 0, map));
	probed = daemon_start(PROFILE, work->pid);
	wait_until(get_stack_time(probed, "cpu_stacks", "*;spin_cpu;*") > 200 * MS);
	assert_stack_fraction(probed, "*;spin_cpu;*", "*;run_jit_code;early entry;spin_cpu;*", 100);
}

ROOT_TEST(test_binary_overwritten_with_same_size_and_mtime_gets_new_names)
{
	struct process *probed;

	run_shell(format_text(
		"objcopy --redefine-sym spin_cpu=old_ %1$s program;"
		"objcopy --redefine-sym spin_cpu=new_ %1$s replacement; touch -r program replacement",
		TARGET_PROGRAM));
	probed = trace_to_completion(
		WITH_PROBES("profile = { pid = %d; children = true; frequency = 997; };"),
		prepare_command(ARGV(
			"sh", "-ec",
			format_text(
				"cd %s; ./program run_chain 200; sleep 0.5; cp -p replacement program;"
				"./program run_chain 200; sleep 0.5",
				get_temp_path(".")))));
	assert_stack_time(probed, "cpu_stacks", "*;link94;new_;*",
			  get_stack_time(probed, "cpu_stacks", "*;link94;old_;*"), 25);
}

ROOT_TEST(test_python_is_unwound_to_root_frame)
{
	struct process *probed = profile_command(
		ARGV("/usr/bin/python3", "-c",
		     "import json, re, time\n"
		     "while time.process_time() < 1.5:\n"
		     "    text = json.dumps([{'n': i, 's': str(i)} for i in range(999)])\n"
		     "    sorted(json.loads(re.sub('n', 'm', text)), key=lambda d: d['s'])\n"));

	assert_stack_fraction(probed, "*", ROOTED, 99);
	assert_stack_fraction(probed, "*", "_start;*;Py_BytesMain;*", 98);
}

static void run_node(void *unused)
{
	const char *const script = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }"
				   "while (process.cpuUsage().user < 1e6) fib(25)";

	MUST(chdir(get_temp_path("."))); /* node writes a log file to the working directory */
	MUST(execvp("node", (char **)ARGV("node", "--perf-basic-prof", "-e", script)));
}

ROOT_TEST(test_node_jit_frames_are_symbolized)
{
	struct process *work = workload_start(run_node, NULL), *probed;

	remove_perf_map(work);
	probed = trace_to_completion(PROFILE, work);
	assert_stack_fraction(probed, "*", "*fib \\[eval]*", 50);
	assert_stack_fraction(probed, "*fib \\[eval]*", "_start;*;node::Start;*fib \\[eval]*", 95);
}

ROOT_TEST(test_unnamed_jit_frames_log_one_hint)
{
	struct process *probed =
		profile_command(ARGV("node", "-e", "while (process.cpuUsage().user < 5e5);"));

	assert_true(get_stack_time(probed, "cpu_stacks", "*;\\[jit];*") > 0);
	assert_int_equal(count_occurrences(get_stderr(probed), "--perf-basic-prof"), 1);
}

ROOT_TEST(test_java_jit_frames_use_perf_map_written_at_exit)
{
	struct process *work, *probed;

	write_file(
		get_temp_path("Hot.java"),
		"class Hot { static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }"
		"public static void main(String[] a) { System.out.println(fib(42)); } }");
	work = prepare_command(ARGV("java", "-XX:+PreserveFramePointer",
				    "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
				    "-XX:TieredStopAtLevel=1", get_temp_path("Hot.java")));
	remove_perf_map(work);
	probed = trace_to_completion("interval = '1h'; sinks = { " JSON_SINK " };"
				     "probes = { profile = { pid = %d; frequency = 199; }; };",
				     work);
	assert_stack_fraction(probed, "*", "*;int Hot.fib(int);*", 20);
	assert_stack_fraction(probed, "*Hot.fib*", ROOTED ";JavaMain;*Hot.fib*", 90);
}
