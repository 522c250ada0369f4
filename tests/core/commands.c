// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of the command line, and of its error messages for missing privileges and kernel features.
 */
#include "../harness/harness.h"

#include <sched.h>
#include <sys/mount.h>

static const char *assert_success(struct process *process)
{
	assert_int_equal(process->status, 0);
	assert_string_equal(get_stderr(process), "");
	return get_stdout(process);
}

static const char *assert_one_line_failure(struct process *process)
{
	assert_int_equal(process->status, 1);
	assert_string_equal(get_stdout(process), "");
	assert_int_equal(count_occurrences(get_stderr(process), "\n"), 1);
	return get_stderr(process);
}

TEST(test_help_and_version_output)
{
	const char *help = assert_success(run_command(PROBED, "--help"));

	assert_contains(help, "check");
	assert_contains(help, "list");
	assert_contains(help, "describe");
	assert_contains(assert_success(run_command(PROBED, "--version")),
			"probed " PACKAGE_VERSION);
	assert_string_equal(assert_success(run_command(PROBED, "help")), help);
	assert_contains(assert_success(run_command(PROBED, "version")), "probed " PACKAGE_VERSION);
}

TEST(test_invalid_usage_is_rejected)
{
	struct process *const invalid_runs[] = {
		run_command(PROBED, "--no-such-flag"),
		run_command(PROBED, "chekc"),
		run_command(PROBED, "-c"),
		run_command(PROBED, "describe"),
		run_command(PROBED, "-d", "soon"),
		run_command(PROBED, "list", "extra"),
		run_command(PROBED, ""),
	};

	for (size_t i = 0; i < COUNT_OF(invalid_runs); i++) {
		assert_int_equal(invalid_runs[i]->status, 2);
		assert_string_equal(get_stdout(invalid_runs[i]), "");
		assert_contains(get_stderr(invalid_runs[i]), "probed");
	}
}

TEST(test_usage_errors_include_hint)
{
	assert_contains(get_stderr(run_command(PROBED, "--duraton=1")),
			"the nearest is --duration");
	assert_contains(get_stderr(run_command(PROBED, "--help=run")), "--help takes no value");
	assert_contains(get_stderr(run_command(PROBED, "--duration=1", "-xy")),
			"unknown option -x;");
	assert_contains(get_stderr(run_command(PROBED, "check", "probed.conf")), "after -c");
	assert_contains(get_stderr(run_command(PROBED, "why", "1234")), "-p PID");
}

TEST(test_every_bundled_plugin_is_listed_and_described)
{
	static const char *const plugins[][3] = {
		{ "syscall-count", "syscalls", "syscall_calls" },
		{ "syscall-latency", "slower_than", "syscall_errors" },
		{ "softirq", "wait", "softirq_run" },
		{ "block", "max_series", "block_latency" },
		{ "runq", "cgroup", "runq_wait" },
		{ "stdout", "format", "types" },
	};
	const char *list = assert_success(run_command(PROBED, "list"));

	for (size_t i = 0; i < COUNT_OF(plugins); i++) {
		const char *description =
			assert_success(run_command(PROBED, "describe", plugins[i][0]));

		assert_contains(list, plugins[i][0]);
		assert_contains(description, plugins[i][1]);
		assert_contains(description, plugins[i][2]);
	}
}

TEST(test_describe_suggests_nearest_plugin)
{
	assert_contains(assert_one_line_failure(run_command(PROBED, "describe", "runk")), "runq");
}

static struct process *run_daemon_with_hook(void (*prepare)(void *), const char *probes)
{
	const char *config = write_config_file(WITH_PROBES("%s"), probes);

	return process_wait(process_launch((struct launch){
		.argv = ARGV(PROBED, "-c", config, "-d", "10ms"), .prepare = prepare }));
}

TEST(test_missing_privilege_error_is_one_line_with_fix)
{
	const char *message = assert_one_line_failure(
		run_daemon_with_hook(drop_capabilities, "runq = { }; block = { };"));

	assert_contains(message, "root");
	assert_contains(message, "CAP_BPF");
}

static void hide_btf(void *unused)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount("none", "/sys/kernel/btf", "tmpfs", 0, NULL));
}

ROOT_TEST(test_missing_btf_error_is_one_line_with_fix)
{
	assert_contains(
		assert_one_line_failure(run_daemon_with_hook(hide_btf, "runq = { }; block = { };")),
		"CONFIG_DEBUG_INFO_BTF");
}

ROOT_TEST(test_unsupported_optional_probe_logs_warning)
{
	struct process *probed = run_daemon_with_hook(hide_btf, "runq = { optional = true; };");

	assert_int_equal(probed->status, 0);
	assert_contains(get_stderr(probed), "warning");
	assert_contains(get_stderr(probed), "runq");
}

ROOT_TEST(test_shipped_config_runs_for_given_duration)
{
	/* Override the port and the syslog socket, so that the test uses no shared endpoint. */
	const char *edits =
		format_text("s|9769|%d|; s|/dev/log|%s|", find_free_port(), get_temp_path("log"));
	const char *config =
		get_stdout(run_command("sed", edits, get_source_path("etc/probed.conf")));
	const uint64_t start_ns = get_time_ns();
	struct process *probed =
		run_command(PROBED, "-c", write_config_file("%s", config), "-d", "300ms");

	assert_int_equal(probed->status, 0);
	assert_true(get_time_ns() - start_ns >= 300 * MS);
	assert_contains(get_stdout(probed), "runq_wait");
	assert_lacks(get_stderr(probed), "warning");
}
