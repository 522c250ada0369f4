// SPDX-License-Identifier: BSD-2-Clause
/* Tests of plugin loading: invalid files, and files that change while the daemon runs. */
#include "../harness/harness.h"

#include <sys/stat.h>

#define WITH_MARKER(options)                                     \
	"interval = '10ms'; plugin_path = '%s';\n"               \
	"sinks = { " JSON_SINK " marker = { " options " }; };\n" \
	"probes = { softirq = { }; };\n"

static const char *install_plugin(const char *fixture)
{
	const char *path = get_temp_path("marker.so");

	copy_file(get_build_path(format_text("tests/core/plugins/%s.so", fixture)), path);
	return path;
}

static void assert_plugin_rejected(const char *reason)
{
	const char *config = write_config_file(WITH_MARKER(""), get_temp_path(""));
	struct process *check = run_command(PROBED, "check", "-c", config);

	assert_int_equal(check->status, 1);
	assert_contains(get_stderr(check), format_text("probed: %s:2: ", config));
	assert_contains(get_stderr(check), "marker");
	assert_contains(get_stderr(check), reason);
	assert_int_equal(count_occurrences(get_stderr(check), "\n"), 1);
}

TEST(test_missing_plugin_is_rejected)
{
	assert_plugin_rejected("plugin_path");
}

TEST(test_world_writable_plugin_is_rejected)
{
	MUST(chmod(install_plugin("marker"), 0757));
	assert_plugin_rejected("chmod");
}

TEST(test_plugin_in_world_writable_directory_is_rejected)
{
	install_plugin("marker");
	MUST(chmod(get_temp_path(""), 0757));
	assert_plugin_rejected("chmod");
}

/* A group with write access to the executable is trusted, so the test needs a different group. */
#define UNTRUSTED_GID 12345

ROOT_TEST(test_group_writable_plugin_is_rejected)
{
	const char *plugin = install_plugin("marker");

	MUST(chown(plugin, -1, UNTRUSTED_GID));
	MUST(chmod(plugin, 0664));
	assert_plugin_rejected("chmod g-w");
	MUST(chmod(plugin, 0644));
	MUST(chown(get_temp_path(""), -1, UNTRUSTED_GID));
	MUST(chmod(get_temp_path(""), 0775));
	assert_plugin_rejected("group-writable through its directory");
}

TEST(test_library_without_descriptor_is_rejected)
{
	install_plugin("library");
	assert_plugin_rejected("is not a plugin");
}

TEST(test_non_elf_file_is_rejected)
{
	write_file(get_temp_path("marker.so"), "%0200d\n", 0);
	assert_plugin_rejected("is not a plugin");
}

TEST(test_truncated_plugin_is_rejected)
{
	MUST(truncate(install_plugin("marker"), 5000));
	assert_plugin_rejected("marker.so");
}

TEST(test_fifo_plugin_path_is_rejected)
{
	MUST(mkfifo(get_temp_path("marker.so"), 0644));
	assert_plugin_rejected("marker.so");
}

TEST(test_plugin_with_other_abi_is_rejected)
{
	install_plugin("future");
	assert_plugin_rejected("ABI");
}

TEST(test_list_and_describe_search_plugin_path)
{
	const char *config = write_config_file("plugin_path = '%s';", get_temp_path(""));

	install_plugin("marker");
	assert_lacks(get_stdout(run_command(PROBED, "list")), "marker");
	assert_contains(get_stdout(run_command(PROBED, "list", "-c", config)),
			"Logs its build edition");
	assert_contains(get_stdout(run_command(PROBED, "describe", "marker", "-c", config)),
			"The hook that fails");
}

static struct process *start_with_first_edition(void)
{
	install_plugin("marker");
	return daemon_start(WITH_MARKER(""), get_temp_path(""));
}

static void wait_for_writes_by(struct process *probed, const char *edition)
{
	const size_t before = count_occurrences(get_stderr(probed), edition);

	wait_until(count_occurrences(get_stderr(probed), edition) >= before + 3);
}

ROOT_TEST(test_newly_installed_plugin_starts_on_reload)
{
	struct process *probed = daemon_start(WITH_PROBES("softirq = { };"));

	install_plugin("marker");
	daemon_reload(probed, WITH_MARKER(""), get_temp_path(""));
	wait_for_writes_by(probed, "first edition");
	daemon_stop(probed);
}

ROOT_TEST(test_replaced_plugin_is_loaded_on_reload)
{
	struct process *probed = start_with_first_edition();

	MUST(unlink(get_temp_path("marker.so")));
	install_plugin("marker2");
	daemon_send_sighup(probed);
	wait_for_writes_by(probed, "second edition");
	daemon_stop(probed);
}

ROOT_TEST(test_overwriting_loaded_plugin_is_safe)
{
	struct process *probed = start_with_first_edition();

	MUST(truncate(get_temp_path("marker.so"), 0));
	wait_for_writes_by(probed, "first edition");
	install_plugin("marker2");
	wait_for_writes_by(probed, "first edition");
	assert_lacks(get_stderr(probed), "second edition");
	daemon_send_sighup(probed);
	wait_for_writes_by(probed, "second edition");
	daemon_stop(probed);
}

ROOT_TEST(test_deleting_loaded_plugin_is_safe)
{
	struct process *probed = start_with_first_edition();

	MUST(unlink(get_temp_path("marker.so")));
	wait_for_writes_by(probed, "first edition");
	daemon_send_sighup(probed);
	wait_for_writes_by(probed, "first edition");
	daemon_stop(probed);
}

ROOT_TEST(test_sinks_reopen_after_rejected_reload)
{
	struct process *probed = start_with_first_edition();

	daemon_reload(probed, "not a config");
	wait_until(strstr(get_stderr(probed), "reopened"));
	daemon_stop(probed);
}

ROOT_TEST(test_sink_failure_is_counted_and_logged_once)
{
	struct process *probed;

	install_plugin("marker");
	probed = daemon_start(WITH_MARKER("fault = 'write';"), get_temp_path(""));
	wait_until(get_total(probed, "sink_errors probe=probed sink=marker") >= 3);
	daemon_stop(probed);
	assert_int_equal(count_occurrences(get_stderr(probed), "injected write failure"), 1);
	assert_int_equal(get_total(probed, "sink_errors sink=stdout"), 0);
}
