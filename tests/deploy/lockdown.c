// SPDX-License-Identifier: BSD-2-Clause
/* Lockdown cannot be undone, so this program needs a VM of its own. */
#include "../harness/harness.h"

#include <sys/mount.h>

#define SECURITYFS "/sys/kernel/security"

static void assert_lockdown_is_named(const char *probe)
{
	struct process *probed = run_command(PROBED, "run", probe, "-d", "10ms");

	assert_int_equal(probed->status, 1);
	assert_contains(get_stderr(probed), "lockdown is in confidentiality mode");
}

ROOT_TEST(test_lockdown_is_named_as_the_cause)
{
	require_vm();
	MUST(mount("securityfs", SECURITYFS, "securityfs", 0, NULL));
	write_file(SECURITYFS "/lockdown", "integrity");
	assert_int_equal(run_command(PROBED, "run", "runq,block", "-d", "10ms")->status, 0);

	write_file(SECURITYFS "/lockdown", "confidentiality");
	assert_lockdown_is_named("runq");
	assert_lockdown_is_named("block");
	MUST(umount(SECURITYFS));
	assert_lockdown_is_named("block");
}
