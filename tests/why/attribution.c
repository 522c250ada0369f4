// SPDX-License-Identifier: BSD-2-Clause
/* Tests of threads and files whose time is easily misattributed or missed. */
#include "../core/stacks/support.h"
#include "server.h"

#include <pthread.h>
#include <sys/socket.h>

#define BURSTS WITH_PROBES("bursts = { pid = %d; };")

static void wait_forever(void *unused)
{
	wait_at_barrier();
	pause();
}

ROOT_TEST(test_process_stopped_before_attach_is_not_idle)
{
	const struct process *const sleeper = start_command("sleep", "1000");
	const char *text;

	wait_for_sleep_in(sleeper, "nanosleep");
	MUST(kill(sleeper->pid, SIGSTOP));
	wait_for_state(sleeper, 'T');
	text = get_stdout(
		run_command(PROBED, "why", "-d", "200ms", "-p", format_text("%d", sleeper->pid)));
	assert_contains(text, "\n1. other_wait ");
	assert_contains(text, " outside any syscall, as when stopped or frozen\n");
	assert_lacks(text, "__libc_start");
}

ROOT_TEST(test_process_frozen_before_attach_is_not_idle)
{
	const struct cgroup *const cgroup = cgroup_new("paused");
	struct process *const idler = workload_start(wait_forever, NULL);

	workload_step(idler);
	cgroup_enter(cgroup, idler->pid);
	write_file(format_text("%s/cgroup.freeze", cgroup->directory), "1");
	wait_until(
		strstr(read_file(format_text("%s/cgroup.events", cgroup->directory)), "frozen 1"));
	assert_first_finding(run_why("-d", "200ms", "--cgroup", cgroup->path), "other_wait");
}

static void compute_forever(void *unused)
{
	wait_at_barrier();
	for (volatile unsigned int i = 0;; i++)
		;
}

ROOT_TEST(test_stop_is_accounted_without_following_syscall)
{
	struct process *const work = workload_start(compute_forever, NULL);
	struct process *const probed = daemon_start(BURSTS, work->pid);

	workload_step(work);
	workload_release(work);
	wait_until(get_cpu_time(work->pid) > 50 * MS);
	MUST(kill(work->pid, SIGSTOP));
	wait_for_state(work, 'T');
	sleep_for_ns(20 * MS);
	MUST(kill(work->pid, SIGCONT));
	wait_until(get_total_ns(probed, "burst_time cause=other_wait") > 10 * MS);
}

static int socket_fds[2];

static void receive_full_buffer(void *unused)
{
	static char all[1 << 20];

	pin_to_cpu(0);
	wait_at_barrier();
	recv(socket_fds[0], all, sizeof(all), MSG_WAITALL);
}

/* Keeps the receiver runnable inside its recv() call for most of the time. */
static void send_bytes_slowly(void *unused)
{
	pin_to_cpu(0);
	set_realtime_priority(NULL);
	for (;;) {
		MUST(send(socket_fds[1], "", 1, 0));
		compute_for_ns(20 * MS);
		sleep_for_ns(2 * MS);
	}
}

ROOT_TEST(test_syscall_entered_before_attach_is_identified_on_sleep)
{
	struct process *receiver, *probed;

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, socket_fds));
	defer_close(socket_fds[0]);
	defer_close(socket_fds[1]);
	receiver = workload_start(receive_full_buffer, NULL);
	workload_step(receiver);
	workload_release(receiver);
	workload_release(workload_start(send_bytes_slowly, NULL));
	probed = daemon_start(BURSTS, receiver->pid);
	wait_until(get_total(probed, "burst_idle syscall=recvfrom rule=assumed"));
}

static void sleep_forever(void *unused)
{
	for (;;)
		sleep_for_ns(200 * MS);
}

ROOT_TEST(test_first_idle_wait_has_by_labels)
{
	struct process *const work = workload_start(sleep_forever, NULL);
	struct process *const probed =
		daemon_start("interval = '1h'; sinks = { " JSON_SINK " };"
			     "probes = { bursts = { pid = %d; by = 'process'; }; };",
			     work->pid);

	sleep_for_ns(50 * MS);
	workload_release(work);
	wait_for_sleep_in(work, "nanosleep");
	daemon_stop(probed);
	assert_true(get_total(probed, "burst_idle") > 0);
	assert_int_equal(get_total(probed, "burst_idle pid=%d", work->pid),
			 get_total(probed, "burst_idle"));
}

static void sleep_and_deadlock(void *unused)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	wait_at_barrier();
	sleep_for_ns(MS);
	pthread_mutex_lock(&lock);
	pthread_mutex_lock(&lock);
}

/* With the helper stopped, the final scan runs 600 ms after the probes have stopped. */
ROOT_TEST(test_wait_is_counted_only_until_probes_stop)
{
	struct process *const work = workload_start(sleep_and_deadlock, NULL);
	struct process *const probed = daemon_launch(
		(struct launch){ .prepare = set_realtime_priority },
		write_config_file("interval = '1h'; sinks = { " JSON_SINK " }; probes = {"
				  " bursts = { pid = %1$d; }; offcpu = { pid = %1$d; }; };",
				  work->pid));
	uint64_t start_ns, longest;
	pid_t helper;

	wait_until((helper = find_symbol_helper(probed)));
	/* A helper stopped before its sandbox is set up would outlive the daemon. */
	wait_until(strstr(read_file(format_text("/proc/%d/status", helper)), "Seccomp:\t2"));
	MUST(kill(helper, SIGSTOP));
	workload_step(work);
	start_ns = get_time_ns();
	workload_release(work);
	wait_for_sleep_in(work, "futex");
	MUST(kill(probed->pid, SIGTERM));
	longest = get_time_ns() - start_ns + 400 * MS;
	assert_int_equal(process_wait(probed)->status, 0);
	assert_in_range(get_total_ns(probed, "burst_time cause=lock"), 1, longest);
	assert_true(get_total(probed, "offcpu_time") > 0);
	assert_int_equal(count_samples_within(probed, longest, UINT64_MAX, "offcpu_time"), 0);
}

static VISIBLE_FRAME _Noreturn void *hold_lock_while_sleeping(void *lock)
{
	for (;;) {
		pthread_mutex_lock(lock);
		sleep_for_ns(20 * MS);
		pthread_mutex_unlock(lock);
		sleep_for_ns(5 * MS);
	}
}

static void share_local_mutex(void *unused)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_t holder;

	set_realtime_priority(NULL);
	assert_int_equal(pthread_create(&holder, NULL, hold_lock_while_sleeping, &lock), 0);
	for (;;) {
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
		sleep_for_ns(2 * MS);
	}
}

ROOT_TEST(test_mutex_on_waiter_stack_identifies_holder)
{
	struct process *const work = workload_start(share_local_mutex, NULL);

	workload_release(work);
	assert_finding_has(assert_first_finding(run_why_on_process(work), "lock"), "holder_stack",
			   "hold_lock_while_sleeping");
}

static void *compute_briefly(void *unused)
{
	spin_for_ns(MS);
	return NULL;
}

static void spawn_threads(void *cgroup)
{
	pthread_t threads[16];

	pin_to_cpu(0);
	cgroup_enter(cgroup, 0);
	for (;;) {
		for (size_t i = 0; i < COUNT_OF(threads); i++)
			assert_int_equal(pthread_create(&threads[i], NULL, compute_briefly, NULL),
					 0);
		for (size_t i = 0; i < COUNT_OF(threads); i++)
			pthread_join(threads[i], NULL);
	}
}

ROOT_TEST(test_new_thread_wait_is_attributed_to_quota)
{
	struct process *const work = workload_start(spawn_threads, create_cgroup_with_quota());
	const json_t *causes;

	workload_release(work);
	causes = json_object_get(run_why_on_process(work), "causes_ns");
	assert_true(record_get_number(causes, "cpu_quota") >
		    2 * record_get_number(causes, "cpu_contention"));
}

static void write_and_sync(int fd)
{
	MUST(write(fd, "x", 1));
	MUST(fsync(fd));
}

static VISIBLE_FRAME void sync_new_files(void *directory)
{
	set_realtime_priority(NULL);
	for (unsigned int i = 0;; i++) {
		const int fd = MUST(creat(format_text("%s/%u", (char *)directory, i), 0600));

		write_and_sync(fd);
		close(fd);
		sleep_for_ns(MS);
	}
}

ROOT_TEST(test_sync_of_more_files_than_max_series_omits_path)
{
	struct process *const work =
		workload_start(sync_new_files, (void *)create_directory_on_disk());
	const json_t *finding;

	workload_release(work);
	finding = get_finding(run_why_on_process(work, "-o", "max_series=200"), "disk");
	assert_finding_has(finding, "syscall", "fsync");
	assert_finding_has(finding, "stack", "sync_new_files");
	assert_null(json_object_get(finding, "path"));
	assert_non_null(json_object_get(finding, "device"));
	assert_in_range(record_get_number(finding, "detail_percent"), 50, 100);
}

static void sync_at_each_step(void *path)
{
	const int fd = MUST(creat(path, 0600));

	for (;; wait_at_barrier())
		write_and_sync(fd);
}

ROOT_TEST(test_renamed_file_is_reported_by_new_path)
{
	const char *const directory = create_directory_on_disk();
	char *const old_path = format_text("%s/draft", directory), *const log = format_text(
									   "%s/log", directory);
	struct process *const work = workload_start(sync_at_each_step, old_path);
	struct process *const probed = daemon_start(BURSTS, work->pid);

	workload_step(work);
	wait_until(get_total(probed, "burst_files syscall=fsync path=%s", old_path));
	MUST(rename(old_path, log));
	workload_step(work);
	wait_until(get_total(probed, "burst_files syscall=fsync path=%s", log));
}

/* Idle rows are reused, so one row can name up to 65 processes. */
ROOT_TEST(test_process_overflow_is_not_shown_as_pid_other)
{
	const char *const text =
		get_stdout(run_command(PROBED, "why", "-o", "max_series=1", "--", "sh", "-c",
				       "for i in $(seq 100); do (:); done"));

	assert_contains(text, "), many more, 102 threads, ");
	assert_lacks(text, "(pid other)");
}
