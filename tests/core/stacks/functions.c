// SPDX-License-Identifier: BSD-2-Clause
/* Tests of resolving addresses and symbols to file offsets for uprobes. */
#include "support.h"

#include <inttypes.h>
#include <sys/stat.h>

static const char *run_lookup(const char *options)
{
	struct process *probed = daemon_start(
		"plugin_path = '%s';" WITH_PROBES("lookup = { plugin = 'function_lookup'; %s };"),
		get_build_path("tests/core/stacks"), options);

	daemon_stop(probed);
	return get_stderr(probed);
}

static const char *look_up_by_name(const char *path, const char *symbol)
{
	return run_lookup(format_text("path = '%s'; symbol = '%s';", path, symbol));
}

static const char *look_up_by_address(pid_t pid, const void *address)
{
	return run_lookup(
		format_text("process = %d; address = %" PRIuPTR "L;", pid, (uintptr_t)address));
}

/* Returns the expected log line, with the file offset that objdump reports for `symbol`. */
static const char *format_expected_result(const char *symbol, const char *path)
{
	const char *const listing = get_stdout(
		run_command("objdump", "-F", format_text("--disassemble=%s", symbol), path));
	const char *const prefix = format_text("<%s> (File Offset: 0x", symbol);
	struct stat status;

	assert_contains(listing, prefix);
	MUST(stat(path, &status));
	return format_text("lookup: %s at %llx of inode %ju\n", symbol,
			   strtoull(strstr(listing, prefix) + strlen(prefix), NULL, 16),
			   (uintmax_t)status.st_ino);
}

TEST(test_symbol_resolves_to_file_offset)
{
	assert_contains(look_up_by_name(TARGET_PROGRAM, "link42"),
			format_expected_result("link42", TARGET_PROGRAM));
}

ROOT_TEST(test_address_resolves_to_function)
{
	assert_contains(look_up_by_address(getpid(), wait_until_asleep),
			format_expected_result("wait_until_asleep",
					       get_build_path("tests/core/stacks/functions")));
}

ROOT_TEST(test_lookup_of_non_function_fails)
{
	struct process *exited = run_command("true");

	MUST(mkfifo(get_temp_path("fifo"), 0644));
	assert_contains(look_up_by_name(TARGET_PROGRAM, "duration"), "lookup: ENXIO");
	assert_contains(look_up_by_name(get_temp_path("absent"), "main"), "lookup: ENOENT");
	assert_contains(look_up_by_name(get_temp_path("fifo"), "main"), "lookup: ENOEXEC");
	assert_contains(look_up_by_name(get_source_path("LICENSE"), "main"), "lookup: ENOEXEC");
	assert_contains(look_up_by_address(getpid(), &exited), "lookup: ENXIO");
	assert_contains(look_up_by_address(exited->pid, wait_until_asleep), "lookup: ESRCH");
}
