// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of operations that are still in flight after `slower_than`. The block tests cover disk
 * requests.
 */
#include "../harness/harness.h"

#include <pthread.h>
#include <sched.h>

static void read_one_byte(void *fd)
{
	char byte;

	MUST(read(*(int *)fd, &byte, 1));
	wait_at_barrier();
}

ROOT_TEST(test_hung_syscall_is_reported_while_in_flight)
{
	const char *const selector = "syscall_in_flight_slow syscall=read";
	struct process *reader, *probed;
	int fds[2];

	MUST(pipe2(fds, O_CLOEXEC));
	defer_close(fds[0]);
	defer_close(fds[1]);
	reader = workload_start(read_one_byte, &fds[0]);
	probed =
		daemon_start(WITH_PROBES("syscall-latency = { pid = %d; slower_than = '100ms'; };"),
			     reader->pid);
	workload_release(reader);
	wait_until(get_total(probed, "%s", selector) >= 3);
	assert_int_equal(get_last_value(probed, selector), 1);
	assert_int_equal(count_events(probed, "%s pid=%d", selector, reader->pid), 1);
	process_kill(reader, SIGKILL);
	wait_until(get_last_value(probed, selector) == 0);
	daemon_stop(probed);
	assert_int_equal(count_events(probed, "%s", selector), 1);
}

static void *spin_until_timeout(void *unused)
{
	spin_for_ns(TIMEOUT_NS);
	return NULL;
}

/*
 * The competitor is a thread, because autogroup may put each workload in a separate scheduler
 * group.
 */
static void starve_main_thread(void *unused)
{
	pthread_t competitor;

	pin_to_cpu(0);
	assert_int_equal(pthread_create(&competitor, NULL, spin_until_timeout, NULL), 0);
	MUST(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }));
	spin_until_timeout(NULL);
}

/* Against a busy thread, a SCHED_IDLE task gets 0.3% of the CPU, so each wait lasts about 1 s. */
ROOT_TEST(test_starving_task_is_reported_while_it_waits)
{
	struct process *const victim = workload_start(starve_main_thread, NULL);
	struct process *const probed = daemon_start(
		WITH_PROBES("runq = { pid = %d; slower_than = '50ms'; };"), victim->pid);

	workload_release(victim);
	wait_until(get_total(probed, "runq_in_flight_slow") >= 2 &&
		   count_events(probed, "runq_in_flight_slow tid=%d", victim->pid));
	process_kill(victim, SIGKILL);
	wait_until(get_last_value(probed, "runq_in_flight_slow") == 0);
	daemon_stop(probed);
	/* Each wait that was reported in flight also ended as an outlier, or was counted as lost.
	 */
	assert_true(count_events(probed, "runq_in_flight_slow") <=
		    get_total(probed, "runq_wait_slow") + get_total(probed, "lost"));
}

ROOT_TEST(test_sleeping_task_is_not_reported_as_starving)
{
	struct process *const sleeper = caller_start(1);
	struct process *const probed =
		daemon_start(WITH_PROBES("runq = { pid = %d; slower_than = '%jums'; };"),
			     sleeper->pid, scale_timeout(500));

	workload_step(sleeper);
	sleep_for_ns(scale_timeout(700 * MS));
	daemon_stop(probed);
	assert_true(get_total(probed, "runq_wait") >= 1);
	assert_int_equal(json_array_size(get_records(probed, "runq_in_flight_slow")), 0);
}
