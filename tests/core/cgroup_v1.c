// SPDX-License-Identifier: BSD-2-Clause
/* Tests for hosts whose cpu controller is on cgroup v1. */
#include "../harness/harness.h"

/* The v1 path is used only for a task that is in the root cgroup of v2. */
static struct process *start_caller_in_v1_cgroup(const struct cgroup *cgroup)
{
	struct process *work = caller_start(10);

	if (!strstr(read_file("/proc/self/cgroup"), "\n0::/\n"))
		skip_test("the tests run in a v2 cgroup other than the root");
	cgroup_enter(cgroup, work->pid);
	return work;
}

ROOT_TEST(test_v1_cpu_path_is_used_for_filters_and_labels)
{
	const struct cgroup *web = cgroup_create(cgroup_describe(CGROUP_V1_CPU, "web"));
	const struct cgroup *worker = cgroup_create(cgroup_describe(CGROUP_V1_CPU, "web/worker"));
	struct process *inside = start_caller_in_v1_cgroup(worker), *outside = caller_start(7);
	struct process *probed = daemon_start(
		WITH_PROBES("syscall-count = { cgroup = '%s'; by = 'cgroup'; };"), web->path);

	workload_step(inside);
	workload_step(outside);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), 10);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid cgroup=%s", worker->path),
			 10);
}

ROOT_TEST(test_v2_path_takes_precedence_over_v1_path)
{
	const struct cgroup *v2 = cgroup_new("new");
	struct process *work =
		start_caller_in_v1_cgroup(cgroup_create(cgroup_describe(CGROUP_V1_CPU, "old")));
	struct process *probed = daemon_start(
		WITH_PROBES("syscall-count = { pid = %d; by = 'cgroup'; };"), work->pid);

	cgroup_enter(v2, work->pid);
	workload_step(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid cgroup=%s", v2->path),
			 10);
}
