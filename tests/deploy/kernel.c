// SPDX-License-Identifier: BSD-2-Clause
/* The only test that runs on kernels too old for the other tests. */
#include "../harness/harness.h"

static void try_probe(const char *name)
{
	const bool per_task =
		strstr(get_stdout(run_command(PROBED, "describe", name)), "\n  pid: ");
	const char *filter = per_task ? format_text("pid = %d;", getpid()) : "";
	struct process *probed = daemon_start(
		"control_socket = 'control';" WITH_PROBES("%s = { optional = true; %s };"), name,
		filter);
	const char *status = get_stdout(run_command(PROBED, "status", "-c", probed->config));
	const char *reason = strstr(status, format_text("\n%s: ", name));

	daemon_stop(probed);
	if (!strstr(status, "unsupported")) {
		assert_contains(status, format_text("\n%s ", name));
		printf("%s runs\n", name);
		return;
	}
	assert_contains(reason, "this kernel lacks ");
	assert_contains(get_stderr(probed), "this kernel lacks ");
	printf("%s", reason + 1);
}

ROOT_TEST(test_each_probe_runs_or_reports_missing_kernel_feature)
{
	char *list = format_text("%s", get_stdout(run_command(PROBED, "list")));
	char name[64];
	int count = 0;

	for (char *line; (line = strsep(&list, "\n")) && sscanf(line, "probe %63s", name) == 1;
	     count++)
		try_probe(name);
	assert_true(count > 0);
}
