// SPDX-License-Identifier: BSD-2-Clause
/* Tests of `probed run`. */
#include "../harness/harness.h"

#include <pty.h>

#define JSON "--format", "json"

ROOT_TEST(test_command_and_children_are_traced_from_exec)
{
	struct process *const probed = run_command(PROBED, "run", "syscall-count", JSON, "--", "sh",
						   "-c", "(/bin/sh -c :); (/bin/sh -c :); exit 7");

	assert_int_equal(probed->status, 7);
	assert_int_equal(get_total(probed, "syscall_calls syscall=execve"), 3);
	assert_int_equal(get_total(probed, "syscall_calls syscall=exit_group"), 3);
}

ROOT_TEST(test_killed_or_missing_command_uses_shell_exit_status)
{
	struct process *const missing = run_command(PROBED, "run", "runq", "--", "no-such-command");

	assert_int_equal(
		run_command(PROBED, "run", "runq", "--", "sh", "-c", "kill -PIPE $$")->status,
		128 + SIGPIPE);
	assert_int_equal(missing->status, 127);
	assert_contains(get_stderr(missing), "no such command");
}

TEST(test_non_executable_command_produces_no_report)
{
	struct process *const probed =
		run_command(PROBED, "run", "runq", "--", create_temp_dir("directory"));

	assert_int_equal(probed->status, 126);
	assert_contains(get_stderr(probed), "not an executable file");
	assert_string_equal(get_stdout(probed), "");
}

static struct process *run_in_shell(const char *script)
{
	return run_command("sh", "-c", script, PROBED);
}

ROOT_TEST(test_unwritable_report_fails_run)
{
	assert_int_equal(run_in_shell("$0 run runq -d 50ms >/dev/full")->status, 1);
	assert_int_equal(run_in_shell("$0 run runq -- sleep 0.01 >/dev/full")->status, 1);
	assert_int_equal(run_in_shell("$0 run runq -- sh -c 'exit 7' >/dev/full")->status, 7);
}

ROOT_TEST(test_run_exits_when_stdout_pipe_closes)
{
	assert_contains(get_stdout(run_in_shell("$0 run runq -o interval=10ms | head -n 1")),
			"===");
}

ROOT_TEST(test_sighup_ends_run_unless_ignored)
{
#define HANG_UP "exec $0 run runq -- sh -c 'kill -HUP $PPID; exec sleep %d'"
	assert_int_equal(run_in_shell(format_text(HANG_UP, 600))->status, 128 + SIGTERM);
	assert_int_equal(run_in_shell(format_text("trap '' HUP;" HANG_UP, 1))->status, 0);
}

ROOT_TEST(test_command_is_not_run_if_probes_fail)
{
	struct process *const probed =
		run_command(PROBED, "run", "runk", "--", "touch", get_temp_path("ran"));

	assert_int_equal(probed->status, 1);
	assert_contains(get_stderr(probed), "did you mean \"runq\"");
	assert_int_equal(access(get_temp_path("ran"), F_OK), -1);
}

ROOT_TEST(test_duration_terminates_command)
{
	assert_int_equal(
		run_command(PROBED, "run", "runq", "-d", "50ms", "--", "sleep", "600")->status, 0);
}

static void use_terminal(void *terminal)
{
	dup2(*(const int *)terminal, STDERR_FILENO);
}

/* The progress line also indicates that the probes are attached. */
static struct process *start_on_terminal(const char *const *argv)
{
	int screen, terminal;
	struct process *probed;
	char line[100] = { 0 };

	MUST(openpty(&screen, &terminal, NULL, NULL, NULL));
	MUST(fcntl(defer_close(screen), F_SETFL, O_NONBLOCK));
	probed = process_launch((struct launch){ argv, use_terminal, &terminal });
	defer_close(terminal);
	wait_until(read(screen, line, sizeof(line) - 1) > 0);
	assert_contains(line, "Measuring: 0 s");
	return probed;
}

ROOT_TEST(test_sigint_prints_one_report)
{
	struct process *const work = caller_start(1000);
	struct process *const probed = start_on_terminal(ARGV(
		PROBED, "run", "syscall-count,syscall-latency", "-p", format_text("%d", work->pid),
		"-o", "syscalls=getppid,getuid", "-o", "syscall-count.by=cpu", JSON));

	workload_step(work);
	assert_int_equal(process_kill(probed, SIGINT)->status, 0);
	assert_int_equal(get_total(probed, "syscall_calls cpu=?*"), 1000);
	assert_int_equal(get_total(probed, "syscall_latency cpu="), 1000);
	assert_int_equal(json_array_size(get_records(probed, "syscall_latency")), 1);
}

ROOT_TEST(test_run_exits_with_target_process)
{
	struct process *const work = caller_start(10);
	struct process *const probed = start_on_terminal(
		ARGV(PROBED, "run", "syscall-count", "-p", format_text("%d", work->pid), JSON));

	workload_step(work);
	process_kill(work, SIGKILL);
	assert_int_equal(process_wait(probed)->status, 0);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), 10);
}

TEST(test_invalid_arguments_are_reported)
{
	const char *const self = format_text("%d", getpid());

	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "-o", "slower=1ms")),
			"did you mean \"slower_than\"");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "-o", "max_series=many")),
			"must be a whole number");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "-o", "blame")), "KEY=VALUE");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "--format", "xml")),
			"\"text\", \"json\"");
	assert_contains(get_stderr(run_command(PROBED, "run", "softirq", "-p", self)),
			"none of these probes supports \"pid\"");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "-p", "4194304")),
			"no process 4194304");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "-p", self, "--", "true")),
			"only one target");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "-p", self, "-p", self)),
			"only one target");
	assert_contains(get_stderr(run_command(PROBED, "run", "runq", "sleep", "1")), "-- COMMAND");
	assert_contains(get_stderr(run_command(PROBED, "run", "stdout")), "names no probe");
}

TEST(test_option_is_suggested_from_disabled_plugin)
{
	struct process *probed =
		run_command(PROBED, "run", "runq", "-o", "enabled=false", "-o", "blam=true");

	assert_int_equal(probed->status, 1);
	assert_contains(get_stderr(probed), "did you mean \"blame\"");
}

ROOT_TEST(test_options_take_pid_for_process_and_yes_for_true)
{
	struct process *const probed = run_command(PROBED, "run", "runq", JSON, "-o", "by=pid",
						   "-o", "blame=yes", "--", "sleep", "0.01");

	assert_true(get_total(probed, "runq_wait comm=sleep pid=?*") > 0);
	assert_true(get_total(probed, "runq_blame") > 0);
}

ROOT_TEST(test_plugin_path_option_finds_a_sink)
{
	struct process *const probed = run_command(
		PROBED, "run", "runq,marker", "-o",
		format_text("plugin_path=%s", get_build_path("tests/core/plugins")), "--", "true");

	assert_int_equal(probed->status, 0);
	assert_contains(get_stderr(probed), "first edition");
}

ROOT_TEST(test_run_on_idle_target_says_that_nothing_was_measured)
{
	struct process *const idle = start_command("sleep", "600");
	struct process *probed;

	wait_for_sleep_in(idle, "nanosleep");
	probed = run_command(PROBED, "run", "syscall-count", "-p", format_text("%d", idle->pid),
			     "-d", "50ms");
	assert_int_equal(probed->status, 0);
	assert_contains(get_stderr(probed), "nothing was measured");
	assert_string_equal(get_stderr(run_command(PROBED, "run", "syscall-count", "--", "true")),
			    "");
}
