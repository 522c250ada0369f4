// SPDX-License-Identifier: BSD-2-Clause
/*
 * On some kernels, preempting a task inside a syscall program makes other tasks on that CPU skip
 * the program.
 */
#include "../../harness/harness.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/select.h>

#define CALLERS 8
#define ROUNDS 200
#define UNCONTENDED_ROUNDS 20
#define SLEEP_SELECTOR "syscall_latency syscall=clock_nanosleep"
#define SLEEP_NS scale_timeout(200 * US)
#define POLL_NS scale_timeout(5 * MS)

static _Noreturn void call_getppid_forever(void *unused)
{
	pin_to_cpu(0);
	for (;;)
		call_getppid(1000);
}

static _Noreturn void preempt_forever(void *unused)
{
	pin_to_cpu(0);
	set_realtime_priority(NULL);
	for (;;)
		sleep_for_ns(SLEEP_NS / 2);
}

static void sleep_and_poll(void *max_sleep_ns)
{
	uint64_t *const longest = max_sleep_ns;

	pin_to_cpu(0);
	set_realtime_priority(NULL);
	for (int i = 0; i < ROUNDS; i++) {
		const uint64_t start_ns = get_time_ns();

		sleep_for_ns(SLEEP_NS);
		*longest = MAX(*longest, get_time_ns() - start_ns);
		MUST(poll(NULL, 0, (int)(POLL_NS / MS)));
	}
	wait_at_barrier();
	for (int i = 0; i < UNCONTENDED_ROUNDS; i++)
		MUST(select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = 1000 }));
}

static void mount_over_tracefs(void *filesystem)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	/* EBUSY means that tracefs is already mounted. */
	assert_true(!mount(filesystem, "/sys/kernel/tracing", filesystem, 0, NULL) ||
		    errno == EBUSY);
}

/*
 * Runs ROUNDS rounds alongside frequently preempted callers, then UNCONTENDED_ROUNDS alone, and
 * stops the daemon. `filesystem` is mounted at the daemon's /sys/kernel/tracing: "tracefs", or
 * "tmpfs" to hide tracefs.
 */
static struct process *trace_rounds(const char *probe, const char *filesystem,
				    uint64_t *max_sleep_ns)
{
	struct process *work = workload_start(sleep_and_poll, max_sleep_ns);
	struct process *probed = daemon_launch(
		(struct launch){ .prepare = mount_over_tracefs, .context = (void *)filesystem },
		write_config_file("interval = '1h'; sinks = { " JSON_SINK
				  " }; probes = { %s = { pid = %d; }; };",
				  probe, work->pid));
	struct process *others[CALLERS + 1];

	for (size_t i = 0; i < COUNT_OF(others); i++) {
		others[i] = workload_start(i ? call_getppid_forever : preempt_forever, NULL);
		workload_release(others[i]);
	}
	workload_step(work);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		process_kill(others[i], SIGKILL);
	workload_finish(work);
	daemon_stop(probed);
	return probed;
}

/*
 * If a sleep's exit and the next poll's entry are both skipped, the two calls could be timed as one
 * sleep.
 */
ROOT_TEST(test_skipped_exit_does_not_merge_two_calls)
{
	uint64_t *const longest = allocate_shared(sizeof(*longest));
	struct process *probed = trace_rounds("syscall-latency", "tmpfs", longest);
	const uint64_t skipped = get_total(probed, "lost reason=recursion");
	const json_t *record;
	size_t i;

	assert_int_equal(count_samples_within(probed, *longest * 5 / 4, TIMEOUT_NS, SLEEP_SELECTOR),
			 0);
	assert_in_range(get_total(probed, SLEEP_SELECTOR), 1, ROUNDS);
	assert_in_range(ROUNDS - get_total(probed, SLEEP_SELECTOR), 0, get_total(probed, "lost"));
	json_array_foreach(get_records(probed, "syscall_latency"), i, record)
		assert_int_equal(json_object_get(record, "p50_ns") != NULL,
				 skipped * 100 <= record_get_number(record, "count"));
	assert_in_range(get_total(probed, "syscall_latency syscall=*select*"),
			UNCONTENDED_ROUNDS / 2, UNCONTENDED_ROUNDS);
}

ROOT_TEST(test_preempted_callers_cost_no_latency_samples)
{
	struct process *probed =
		trace_rounds("syscall-latency", "tracefs", allocate_shared(sizeof(uint64_t)));

	assert_int_equal(get_total(probed, SLEEP_SELECTOR), ROUNDS);
	assert_int_equal(get_total(probed, "lost"), 0);
}

ROOT_TEST(test_preempted_callers_cost_no_counts)
{
	struct process *probed =
		trace_rounds("syscall-count", "tracefs", allocate_shared(sizeof(uint64_t)));

	assert_int_equal(get_total(probed, "syscall_calls syscall=clock_nanosleep"), ROUNDS);
	assert_int_equal(get_total(probed, "lost"), 0);
}

/*
 * If its entry is skipped, a poll would appear as a wait outside any syscall, and thus as part of a
 * burst.
 */
ROOT_TEST(test_skipped_entry_does_not_turn_idle_wait_into_burst)
{
	struct process *probed = trace_rounds("bursts", "tmpfs", allocate_shared(sizeof(uint64_t)));

	assert_true(get_total(probed, "burst_length") >= UNCONTENDED_ROUNDS / 2);
	assert_in_range(get_total_ns(probed, "burst_time cause=other_wait"), 0, POLL_NS);
}

static _Noreturn void *contend_for_spinlock(void *fd)
{
	for (;;)
		fcntl(*(int *)fd, F_SETFL, O_NONBLOCK);
}

/* F_SETFL takes the file's spinlock, and never sleeps interruptibly. */
static void start_contending_threads(void *unused)
{
	static int fd;
	pthread_t thread;

	fd = MUST(open("/dev/null", O_RDONLY));
	pin_to_cpu(0);
	for (int i = 0; i < 3; i++)
		assert_int_equal(pthread_create(&thread, NULL, contend_for_spinlock, &fd), 0);
	contend_for_spinlock(&fd);
}

ROOT_TEST(test_spinlock_wait_is_not_reported_as_sleep)
{
	struct process *work = workload_start(start_contending_threads, NULL);
	const bool is_realtime_kernel = strstr(read_file("/proc/version"), "PREEMPT_RT");
	struct process *probed;

	workload_release(work);
	wait_until(parse_number_after(read_file(format_text("/proc/%d/status", work->pid)),
				      "Threads:", 0) == 4);
	probed = daemon_start(WITH_PROBES("offcpu = { pid = %d; };"), work->pid);
	wait_until(get_total(probed, "offcpu_time state=%s",
			     is_realtime_kernel ? "[su]*" : "preempted") >= 10);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "offcpu_time state=sleep"), 0);
}
