// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the task filters: pid, children, comm and cgroup. */
#include "../harness/harness.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#define COUNTER(options) WITH_PROBES("syscall-count = { syscalls = 'getppid'; " options " };")

static uint64_t stop_and_count_calls(struct process *probed)
{
	daemon_stop(probed);
	return get_total(probed, "syscall_calls");
}

static void *call_100_times(void *comm)
{
	if (comm)
		set_comm(comm);
	call_getppid(100);
	return NULL;
}

static void call_in_thread(const char *comm)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, call_100_times, (void *)comm), 0);
	pthread_join(thread, NULL);
}

/*
 * Makes 1 call in the main thread, 100 in a second thread, 1,000 in a child and 10,000 in a
 * grandchild.
 */
static void call_in_process_tree(void *unused)
{
	call_getppid(1);
	call_in_thread(NULL);
	if (MUST(fork()) == 0) {
		call_getppid(1000);
		if (MUST(fork()) == 0)
			call_getppid(10000);
		wait(NULL);
		_exit(0);
	}
	wait(NULL);
}

static uint64_t count_process_tree_calls(const char *options)
{
	struct process *parent = workload_start(call_in_process_tree, NULL),
		       *unrelated_process = caller_start(7);
	struct process *probed = daemon_start(COUNTER("pid = %d; %s"), parent->pid, options);

	workload_step(unrelated_process);
	workload_finish(parent);
	workload_finish(workload_start(call_in_process_tree, NULL));
	return stop_and_count_calls(probed);
}

ROOT_TEST(test_pid_filter_matches_threads_but_not_children)
{
	assert_int_equal(count_process_tree_calls(""), 101);
}

ROOT_TEST(test_children_filter_matches_all_descendants)
{
	assert_int_equal(count_process_tree_calls("children = true;"), 11101);
}

static void call_under_names(void *comm)
{
	call_getppid(1);
	call_in_thread(comm);
	set_comm(format_text("%sx", (char *)comm));
	call_getppid(10);
	set_comm(comm);
	call_getppid(1000);
	call_in_thread("worker");
}

ROOT_TEST(test_comm_filter_matches_full_process_name)
{
	const char *comm = make_unique_comm("");
	struct process *probed = daemon_start(COUNTER("comm = '%s';"), comm);

	workload_finish(workload_start(call_under_names, (void *)comm));
	assert_int_equal(stop_and_count_calls(probed), 1100);
}

static void call_in_cgroup(const struct cgroup *cgroup, unsigned int calls)
{
	struct process *work = caller_start(calls);

	cgroup_enter(cgroup, work->pid);
	workload_step(work);
	process_kill(work, SIGKILL);
}

ROOT_TEST(test_cgroup_filter_matches_descendants_but_not_siblings)
{
	const struct cgroup *web = cgroup_new("web"), *worker = cgroup_new("web/worker");
	const struct cgroup *sibling = cgroup_new("website");
	struct process *probed = daemon_start(COUNTER("cgroup = '%s';"), web->path);

	call_in_cgroup(web, 1);
	call_in_cgroup(worker, 10);
	call_in_cgroup(cgroup_new("web/worker/new"), 100);
	call_in_cgroup(sibling, 1000);
	call_getppid(10000);
	assert_int_equal(stop_and_count_calls(probed), 111);
}

ROOT_TEST(test_cgroup_filter_tracks_task_migration)
{
	const struct cgroup *inside = cgroup_new("inside"), *outside = cgroup_new("outside");
	struct process *work = caller_start(10);
	struct process *probed = daemon_start(COUNTER("cgroup = '%s';"), inside->path);

	for (int i = 0; i < 3; i++) {
		cgroup_enter(outside, work->pid);
		workload_step(work);
		cgroup_enter(inside, work->pid);
		workload_step(work);
	}
	assert_int_equal(stop_and_count_calls(probed), 30);
}

ROOT_TEST(test_cgroup_filter_matches_late_and_recreated_cgroup)
{
	struct cgroup *service = cgroup_describe(CGROUP_V2, "service");
	struct process *probed = daemon_start(COUNTER("cgroup = '%s';"), service->path);

	for (int i = 0; i < 3; i++) {
		call_in_cgroup(cgroup_create(service), 100);
		cgroup_remove(service);
	}
	assert_int_equal(stop_and_count_calls(probed), 300);
}

ROOT_TEST(test_all_filters_must_match)
{
	const struct cgroup *web = cgroup_new("web");
	struct process *work = caller_start(10);
	struct process *probed =
		daemon_start(COUNTER("pid = %d; cgroup = '%s';"), work->pid, web->path);

	workload_step(work);
	call_in_cgroup(web, 100);
	cgroup_enter(web, work->pid);
	workload_step(work);
	assert_int_equal(stop_and_count_calls(probed), 10);
}

/* Forks pid 2 of the daemon's PID namespace, which is also pid 1 of a nested namespace. */
static void fork_nested_caller(void *shared_stage)
{
	const int own = MUST(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
	volatile int *stage = shared_stage;

	MUST(unshare(CLONE_NEWPID));
	if (MUST(fork()) == 0) {
		wait_until(*stage == 1);
		call_getppid(100);
		*stage = 2;
		_exit(0);
	}
	MUST(setns(own, CLONE_NEWPID));
}

static struct process *trace_in_namespace(const char *config, struct process *outsider)
{
	volatile int *stage = allocate_shared(sizeof(*stage));
	const struct launch launch = { .new_pid_namespace = true,
				       .prepare = fork_nested_caller,
				       .context = (void *)stage };
	struct process *probed = daemon_launch(launch, config);

	*stage = 1;
	workload_step(outsider);
	wait_until(*stage == 2);
	daemon_stop(probed);
	return probed;
}

ROOT_TEST(test_pids_are_relative_to_daemon_namespace)
{
	struct process *probed = trace_in_namespace(
		write_config_file(COUNTER("pid = 2; by = 'thread';")), caller_start(7));

	assert_int_equal(get_total(probed, "syscall_calls pid=2 tid=2"), 100);
	assert_int_equal(get_total(probed, "syscall_calls"), 100);
}

/* The task's host pid could equal the pid of a different process in the namespace. */
ROOT_TEST(test_task_outside_pid_namespace_has_no_pid)
{
	const struct cgroup *outside = cgroup_new("outside");
	struct process *outsider = caller_start(7), *probed;

	cgroup_enter(outside, outsider->pid);
	probed = trace_in_namespace(
		write_config_file(COUNTER("cgroup = '%s'; by = 'process';"), outside->path),
		outsider);
	assert_int_equal(get_total(probed, "syscall_calls"), 7);
	assert_int_equal(get_total(probed, "syscall_calls pid=[1-9]*"), 0);
}

/*
 * A `prepare` hook that makes `root` the root of a new cgroup namespace and mount, as in a
 * container.
 */
static void enter_cgroup_namespace(void *root)
{
	cgroup_enter(root, 0);
	MUST(unshare(CLONE_NEWCGROUP | CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(umount2("/sys/fs/cgroup", MNT_DETACH));
	MUST(mount("none", "/sys/fs/cgroup", "cgroup2", 0, NULL));
}

/* Creates each component of `path` below the test's cgroup `parent`, and returns the last. */
static const struct cgroup *create_nested_cgroup(const char *parent, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		cgroup_new(format_text("%s%.*s", parent, (int)(slash - path), path));
	return cgroup_new(format_text("%s%s", parent, path));
}

ROOT_TEST(test_cgroup_filter_excludes_cgroups_outside_the_namespace)
{
	struct cgroup *const root = cgroup_new("container");
	const struct cgroup *const outside = cgroup_new("web");
	/* The path of `inside` in the namespace equals the path of `outside` on the host. */
	const struct cgroup *const inside = create_nested_cgroup("container", outside->path);
	struct process *const insider = caller_start(10), *const outsider = caller_start(700);
	struct process *probed;

	cgroup_enter(inside, insider->pid);
	cgroup_enter(outside, outsider->pid);
	probed = daemon_launch(
		(struct launch){ .prepare = enter_cgroup_namespace, .context = root },
		write_config_file(
			WITH_PROBES("web = { plugin = 'syscall-count'; cgroup = '%s'; };"
				    "root = { plugin = 'syscall-count'; cgroup = '/'; };"
				    "all = { plugin = 'syscall-count'; by = 'cgroup'; };"),
			outside->path));
	workload_step(insider);
	workload_step(outsider);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls probe=web syscall=getppid"), 10);
	assert_int_equal(get_total(probed, "syscall_calls probe=root syscall=getppid"), 10);
	assert_int_equal(
		get_total(probed, "syscall_calls syscall=getppid cgroup=%s", outside->path), 10);
	assert_int_equal(
		get_total(probed, "syscall_calls syscall=getppid cgroup=/..%s", outside->path),
		700);
}
