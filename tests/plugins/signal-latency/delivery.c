// SPDX-License-Identifier: BSD-2-Clause
/* Tests of how signal-latency matches each send to its delivery, without handler tracing. */
#include "support.h"

#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define PENDING_DELAY_NS (50 * MS)
#define REALTIME 37
#define MAX_TIMESTAMPS 64
#define MAX_TIMESTAMPS_PER_SIGNAL 48
#define EVERY_OUTLIER "slower_than = '1ns'; max_events = 1000;"

static void wait_for_signals(unsigned int count)
{
	wait_until(handler_log->received_count >= count);
}

static void run_child(void)
{
	const pid_t child = MUST(fork());

	if (!child) {
		set_comm("the-child");
		_exit(0);
	}
	MUST(TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)));
}

static void trigger_kernel_signals(void *unused)
{
	const int signals[] = { SIGALRM, SIGPIPE, SIGUSR2, SIGCHLD, SIGSEGV, REALTIME };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2 };
	timer_t timer;
	int pipe_fds[2];

	set_comm("the-target");
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		install_handler(signals[i], record_signal, SA_RESETHAND);
	wait_at_barrier();
	wait_for_signals(1);
	MUST(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 5000 }, NULL));
	wait_for_signals(2);
	MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
	MUST(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 5 * MS }, NULL));
	wait_for_signals(3);
	MUST(pipe(pipe_fds));
	close(pipe_fds[0]);
	assert_int_equal(write(pipe_fds[1], "", 1), -1);
	run_child();
	wait_for_signals(5);
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	/*
	 * The write faults twice: the first SIGSEGV runs the handler, and the second kills the
	 * process.
	 */
	*(volatile char *)get_build_path = 0;
}

/* For several of these signals, the kernel passes a small constant instead of a siginfo pointer. */
ROOT_TEST(test_outliers_report_sender_or_kernel_source)
{
	struct process *work = target_start(trigger_kernel_signals);
	struct process *probed = start_signal_probe(work, EVERY_OUTLIER);

	MUST(sigqueue(work->pid, REALTIME, (union sigval){ 0 }));
	workload_release(work);
	assert_int_equal(process_wait(work)->status, 128 + SIGSEGV);
	daemon_stop(probed);
#define OUTLIERS(...) count_events(probed, "signal_delivery comm=the-target " __VA_ARGS__)
	assert_int_equal(OUTLIERS("signal=SIGRT37 source=process sender_pid=%d", getpid()), 1);
	assert_int_equal(OUTLIERS("signal=SIGALRM source=timer sender_pid= sender_comm="), 1);
	assert_int_equal(OUTLIERS("signal=SIGUSR2 source=timer sender_pid= sender_comm="), 1);
	assert_int_equal(OUTLIERS("signal=SIGPIPE source=process sender_comm=the-target"), 1);
	assert_int_equal(OUTLIERS("signal=SIGCHLD source=child sender_comm=the-child"), 1);
	assert_int_equal(OUTLIERS("signal=SIGSEGV source=fault target=running"), 2);
	assert_int_equal(get_total(probed, "signal_delivery source= sender_pid="), 7);
	assert_int_equal(count_losses(probed), 0);
}

static void trigger_async_io_signals(void *unused)
{
	const int signals[] = { SIGIO, SIGPROF, SIGSYS, REALTIME };
	int pipe_fds[2];

	MUST(pipe(pipe_fds));
	MUST(fcntl(pipe_fds[0], F_SETOWN, getpid()));
	MUST(fcntl(pipe_fds[0], F_SETFL, O_ASYNC));
	wait_at_barrier();
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		install_handler(signals[i], record_signal, 0);
		MUST(fcntl(pipe_fds[0], F_SETSIG, signals[i]));
		MUST(write(pipe_fds[1], "", 1));
		wait_for_signals(i + 1);
	}
}

ROOT_TEST(test_async_io_source_is_reported_for_any_signal)
{
	struct process *work = target_start(trigger_async_io_signals);
	struct process *probed = start_signal_probe(work, EVERY_OUTLIER);

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(count_events(probed, "signal_delivery source=io"), 4);
}

static void clone_child(void *unused)
{
	install_handler(SIGUSR1, record_signal, 0);
	wait_at_barrier();
	if (!MUST(syscall(SYS_clone, SIGUSR1, NULL, NULL, NULL, NULL)))
		_exit(0);
	wait_for_signals(1);
}

ROOT_TEST(test_child_source_is_reported_for_any_exit_signal)
{
	struct process *work = target_start(clone_child);
	struct process *probed = start_signal_probe(work, EVERY_OUTLIER);

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(count_events(probed, "signal_delivery source=child sender_pid=?*"), 1);
}

static void block_signals_until_released(void *unused)
{
	sigset_t all;

	install_handler(SIGUSR1, record_signal, 0);
	install_handler(REALTIME, record_signal, 0);
	install_handler(SIGRTMAX, record_signal, 0);
	install_handler(SIGUSR2, SIG_IGN, 0);
	sigfillset(&all);
	MUST(sigprocmask(SIG_BLOCK, &all, NULL));
	wait_at_barrier();
	MUST(sigprocmask(SIG_UNBLOCK, &all, NULL));
}

ROOT_TEST(test_coalesced_signal_is_timed_from_first_send)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(work, "");
	const uint64_t before = get_time_ns();

	MUST(kill(work->pid, SIGUSR1));
	sleep_for_ns(PENDING_DELAY_NS);
	for (int i = 0; i < 99; i++)
		MUST(kill(work->pid, SIGUSR1));
	MUST(kill(work->pid, 0));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_sent signal=SIGUSR1 result=queued"), 1);
	assert_int_equal(get_total(probed, "signal_sent signal=SIGUSR1 result=coalesced"), 99);
	assert_int_equal(get_total(probed, "signal_sent"), 100);
	assert_int_equal(get_total(probed, "signal_delivery"), 1);
	assert_in_range(get_total_ns(probed, "signal_delivery target=masked"), PENDING_DELAY_NS,
			handler_log->times[0] - before);
	assert_int_equal(get_total_ns(probed, "signal_mask_delay"),
			 get_total_ns(probed, "signal_delivery"));
}

ROOT_TEST(test_realtime_signals_are_matched_in_order)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(work, EVERY_OUTLIER);
	uint64_t before[32], after[32], released;
	const json_t *event;
	size_t i;

	for (i = 0; i < COUNT_OF(before); i++) {
		before[i] = get_time_ns();
		MUST(sigqueue(work->pid, SIGRTMAX, (union sigval){ 0 }));
		after[i] = get_time_ns();
		sleep_for_ns(2 * MS);
	}
	released = get_time_ns();
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGRT64"), COUNT_OF(before));

	const json_t *const outliers = get_records(probed, "signal_delivery type=event");

	assert_int_equal(json_array_size(outliers), COUNT_OF(before));
	json_array_foreach(outliers, i, event)
		assert_in_range(record_get_number(event, "value"),
				(i ? handler_log->times[i - 1] : released) - after[i],
				handler_log->times[i] - before[i]);
}

ROOT_TEST(test_realtime_backlog_overflow_is_counted)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(work, "");

	for (int i = 0; i < 1000; i++)
		MUST(sigqueue(work->pid, REALTIME, (union sigval){ 0 }));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_sent result=queued"), 1000);
	assert_int_equal(get_total(probed, "signal_delivery"), MAX_TIMESTAMPS_PER_SIGNAL);
	assert_int_equal(get_total(probed, "lost reason=map_full"),
			 1000 - MAX_TIMESTAMPS_PER_SIGNAL);
}

ROOT_TEST(test_backlog_overflow_across_signals_is_counted)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(work, "");

	for (int i = 0; i < 80; i++)
		MUST(sigqueue(work->pid, i % 2 ? REALTIME : SIGRTMAX, (union sigval){ 0 }));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery"), MAX_TIMESTAMPS);
	assert_int_equal(get_total(probed, "lost reason=map_full"), 80 - MAX_TIMESTAMPS);
	assert_int_equal(count_losses(probed), 80 - MAX_TIMESTAMPS);
}

ROOT_TEST(test_full_signal_queue_reports_overflow)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(work, "");

	for (int i = 0; i < 10; i++)
		MUST(sigqueue(work->pid, REALTIME, (union sigval){ 0 }));
	MUST(prlimit(work->pid, RLIMIT_SIGPENDING, &(struct rlimit){ 0 }, NULL));
	for (int i = 0; i < 5; i++)
		assert_int_equal(sigqueue(work->pid, REALTIME, (union sigval){ 0 }), -1);
	/*
	 * kill() cannot fail with EAGAIN: the signal is coalesced, or is made pending without a
	 * queue entry.
	 */
	MUST(kill(work->pid, REALTIME));
	MUST(kill(work->pid, SIGRTMAX));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(handler_log->received_count, 11);
	assert_int_equal(get_total(probed, "signal_sent result=queued"), 11);
	assert_int_equal(get_total(probed, "signal_sent result=coalesced"), 1);
	assert_int_equal(get_total(probed, "signal_sent result=overflow"), 5);
	assert_int_equal(get_total(probed, "signal_delivery"), 11);
}

ROOT_TEST(test_process_and_thread_queues_are_tracked_separately)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(work, EVERY_OUTLIER);
	uint64_t second_send;
	const json_t *outliers;

	MUST(kill(work->pid, SIGUSR1));
	sleep_for_ns(PENDING_DELAY_NS);
	second_send = get_time_ns();
	MUST(tgkill(work->pid, work->pid, SIGUSR1));
	workload_finish(work);
	daemon_stop(probed);
	outliers = get_records(probed, "signal_delivery type=event");
	assert_int_equal(json_array_size(outliers), 2);
	/* The thread-directed signal is delivered first. */
	assert_true(record_get_number(json_array_get(outliers, 0), "value") <
		    handler_log->times[0] - second_send);
	assert_true(record_get_number(json_array_get(outliers, 1), "value") > PENDING_DELAY_NS);
}

static _Noreturn void *receive_signals(void *unused)
{
	change_signal_mask(SIG_UNBLOCK, SIGUSR1);
	handler_log->done = true;
	for (;;)
		pause();
}

static void start_workers(int count)
{
	pthread_t worker;

	install_handler(SIGUSR1, record_signal, 0);
	change_signal_mask(SIG_BLOCK, SIGUSR1);
	while (count--)
		assert_int_equal(pthread_create(&worker, NULL, receive_signals, NULL), 0);
	wait_until(handler_log->done);
	wait_at_barrier();
}

static void run_one_worker(void *unused)
{
	start_workers(1);
}

ROOT_TEST(test_process_signal_is_attributed_to_receiving_thread)
{
	struct process *work = target_start(run_one_worker);
	struct process *probed = start_signal_probe(work, "by = 'thread';");

	for (unsigned int i = 1; i <= 10; i++) {
		MUST(kill(work->pid, SIGUSR1));
		wait_for_signals(i);
	}
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery"), 10);
	assert_int_equal(get_total(probed, "signal_delivery tid=%d", work->pid), 0);
	assert_true(get_total(probed, "signal_delivery target=sleeping") > 0);
	assert_int_equal(count_losses(probed), 0);
}

static void run_eight_threads(void *unused)
{
	start_workers(7);
}

ROOT_TEST(test_fatal_signals_and_exits_record_no_latency)
{
	struct process *probed;
	struct process *works[3];

	set_comm(make_unique_comm("fatal"));
	for (size_t i = 0; i < COUNT_OF(works); i++)
		works[i] = target_start(run_eight_threads);
	set_comm(make_unique_comm(""));
	probed = daemon_start(WITH_PROBES("signal-latency = { comm = '%s'; };"),
			      make_unique_comm("fatal"));
	process_kill(works[0], SIGTERM);
	process_kill(works[1], SIGKILL);
	workload_finish(works[2]);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_sent signal=SIGTERM"), 1);
	assert_int_equal(get_total(probed, "signal_sent signal=SIGKILL"), 1);
	assert_int_equal(get_total(probed, "signal_delivery"), 0);
	assert_int_equal(count_losses(probed), 0);
}

static void send_to_self(int signal, int count, bool to_thread)
{
	const union sigval value = { 0 };

	while (count--)
		assert_int_equal(to_thread ? pthread_sigqueue(pthread_self(), signal, value)
					   : sigqueue(getpid(), signal, value),
				 0);
}

/*
 * Discards pending signals without delivery, which leaves timestamps in the thread and process
 * queues.
 */
static void discard_pending_signals(int signal)
{
	change_signal_mask(SIG_BLOCK, signal);
	send_to_self(signal, 3, true);
	send_to_self(signal, 3, false);
	install_handler(signal, SIG_IGN, 0);
	install_handler(signal, record_signal, 0);
}

static void discard_then_receive_signals(void *unused)
{
	wait_at_barrier();
	for (int to_thread = 0; to_thread < 2; to_thread++) {
		const int signals[] = { SIGUSR1, REALTIME };

		for (size_t i = 0; i < COUNT_OF(signals); i++) {
			uint64_t start_ns;

			discard_pending_signals(signals[i]);
			sleep_for_ns(PENDING_DELAY_NS);
			start_ns = get_time_ns();
			send_to_self(signals[i], 2, to_thread);
			change_signal_mask(SIG_UNBLOCK, signals[i]);
			handler_log->times[LOG_CAPACITY - 1] += 2 * (get_time_ns() - start_ns);
		}
	}
}

ROOT_TEST(test_discarded_signals_leave_no_stale_timestamp)
{
	struct process *work = target_start(discard_then_receive_signals);
	struct process *probed = start_signal_probe(work, "");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR1"), 2);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGRT37"), 4);
	assert_true(get_total_ns(probed, "signal_delivery") < handler_log->times[LOG_CAPACITY - 1]);
	assert_int_equal(count_losses(probed), 0);
}

#define DEQUEUE_ROUNDS 5
#define PENDING_NS (10 * MS)

static sigset_t block_signal(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	change_signal_mask(SIG_BLOCK, signal);
	return set;
}

/* times[0] accumulates an upper bound on the latency of one signal per round. */
static void dequeue_without_handler(void *unused)
{
	const sigset_t standard = block_signal(SIGUSR1), realtime = block_signal(REALTIME);
	const sigset_t awaited = block_signal(SIGUSR2);
	const int standard_fd = MUST(signalfd(-1, &standard, 0));
	const int realtime_fd = MUST(signalfd(-1, &realtime, 0));
	struct signalfd_siginfo infos[3];

	wait_at_barrier();
	for (int i = 0; i < DEQUEUE_ROUNDS; i++) {
		const uint64_t start_ns = get_time_ns();

		send_to_self(SIGUSR1, 1, i % 2);
		send_to_self(SIGUSR2, 1, i % 2);
		send_to_self(REALTIME, COUNT_OF(infos), i % 2);
		sleep_for_ns(PENDING_NS);
		assert_int_equal(read(standard_fd, infos, sizeof(infos)), sizeof(*infos));
		assert_int_equal(read(realtime_fd, infos, sizeof(infos)), sizeof(infos));
		assert_int_equal(sigtimedwait(&awaited, NULL, &(struct timespec){ 0 }), SIGUSR2);
		handler_log->times[0] += get_time_ns() - start_ns;
		sleep_for_ns(PENDING_NS);
	}
}

static void assert_dequeues_timed(struct process *probed, const char *signal, uint64_t per_round)
{
	const uint64_t count = per_round * DEQUEUE_ROUNDS;

	assert_int_equal(get_total(probed, "signal_delivery signal=%s target=masked", signal),
			 count);
	assert_in_range(get_total_ns(probed, "signal_delivery signal=%s", signal),
			count * PENDING_NS, per_round * handler_log->times[0]);
}

ROOT_TEST(test_signalfd_and_sigtimedwait_have_latency)
{
	struct process *work = target_start(dequeue_without_handler);
	struct process *probed = start_signal_probe(work, "");

	workload_finish(work);
	daemon_stop(probed);
	assert_dequeues_timed(probed, "SIGUSR1", 1);
	assert_dequeues_timed(probed, "SIGUSR2", 1);
	assert_dequeues_timed(probed, "SIGRT37", 3);
	assert_int_equal(count_losses(probed), 0);
}

static void sleep_in_sigwait(void *unused)
{
	const sigset_t set = block_signal(SIGUSR1);

	wait_at_barrier();
	assert_int_equal(sigwaitinfo(&set, NULL), SIGUSR1);
}

ROOT_TEST(test_thread_in_sigwait_is_a_sleeping_target)
{
	struct process *work = target_start(sleep_in_sigwait);
	struct process *probed = start_signal_probe(work, "");

	workload_release(work);
	wait_for_sleep_in(work, "sigtimedwait");
	assert_int_equal(process_kill(work, SIGUSR1)->status, 0);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR1 target=sleeping"), 1);
	assert_int_equal(get_total(probed, "signal_mask_delay"), 0);
	assert_int_equal(count_losses(probed), 0);
}

static void wait_for_timer_signals(void *unused)
{
	const sigset_t set = block_signal(SIGUSR1);
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	timer_t timer;

	MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
	wait_at_barrier();
	for (int i = 0; i < DEQUEUE_ROUNDS; i++) {
		MUST(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = MS }, NULL));
		assert_int_equal(sigwaitinfo(&set, NULL), SIGUSR1);
	}
	/* The probe detects an earlier unreported dequeue only at the next send. */
	send_to_self(SIGUSR1, 1, false);
}

ROOT_TEST(test_timer_signals_taken_by_sigwait_are_timed_or_counted_as_lost)
{
	struct process *work = target_start(wait_for_timer_signals);
	struct process *probed = start_signal_probe(work, "");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery") +
				 get_total(probed, "lost reason=unmatched"),
			 DEQUEUE_ROUNDS);
	/* The VM's kernels are known to attach fexit programs. */
	if (getenv("PROBED_TEST_VM"))
		assert_int_equal(get_total(probed, "signal_delivery"), DEQUEUE_ROUNDS);
}

/*
 * These options produce the deepest BPF call chains, for which older verifiers have lower limits.
 */
ROOT_TEST(test_all_options_load_together)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed = start_signal_probe(
		work, EVERY_OUTLIER "handlers = true; children = true;"
				    "cgroup = '/'; by = [ 'thread', 'cgroup', 'cpu' ];");

	MUST(sigqueue(work->pid, REALTIME, (union sigval){ 0 }));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGRT37 tid=%d", work->pid), 1);
}

ROOT_TEST(test_signal_sent_before_attach_is_counted_as_lost)
{
	struct process *work = target_start(block_signals_until_released);
	struct process *probed;

	MUST(sigqueue(work->pid, REALTIME, (union sigval){ 0 }));
	probed = start_signal_probe(work, "");
	MUST(sigqueue(work->pid, REALTIME, (union sigval){ 0 }));
	MUST(kill(work->pid, SIGUSR2));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGRT37"), 1);
	assert_int_equal(get_total(probed, "lost reason=unmatched"), 1);
	/* SIGUSR2 is ignored, but the kernel queued it because it was blocked. */
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR2"), 1);
}

static void sleep_in_handler(int signal)
{
	sleep_for_ns(PENDING_DELAY_NS);
}

static void receive_signals_at_barrier(void *unused)
{
	struct sigaction slow = { .sa_handler = sleep_in_handler };

	sigfillset(&slow.sa_mask);
	MUST(sigaction(SIGHUP, &slow, NULL));
	install_handler(SIGUSR1, record_signal, 0);
	install_handler(SIGUSR2, SIG_IGN, 0);
	wait_at_barrier();
}

ROOT_TEST(test_stopped_target_is_distinguished_from_masked_target)
{
	struct process *work = target_start(receive_signals_at_barrier);
	struct process *probed = start_signal_probe(work, "");

	MUST(kill(work->pid, SIGUSR2));
	MUST(kill(work->pid, SIGSTOP));
	wait_for_state(work, 'T');
	MUST(kill(work->pid, SIGUSR1));
	MUST(kill(work->pid, SIGHUP));
	sleep_for_ns(PENDING_DELAY_NS);
	MUST(kill(work->pid, SIGCONT));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_sent signal=SIGUSR2 result=ignored"), 1);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR2"), 0);
	assert_true(get_total_ns(probed, "signal_delivery signal=SIGHUP target=stopped") >=
		    PENDING_DELAY_NS);
	assert_int_equal(get_total(probed, "signal_mask_delay signal=SIGHUP"), 0);
	/* SIGHUP was delivered first, and its handler masked SIGUSR1. */
	assert_in_range(get_total_ns(probed, "signal_mask_delay signal=SIGUSR1"), PENDING_DELAY_NS,
			get_total_ns(probed, "signal_delivery signal=SIGUSR1 target=stopped") -
				PENDING_DELAY_NS);
}

static void trace_child(void *unused)
{
	pid_t child;

	install_handler(SIGUSR2, record_signal, 0);
	wait_at_barrier();
	child = MUST(fork());
	if (!child) {
		MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		raise(SIGUSR1);
		_exit(0);
	}
	MUST(waitpid(child, NULL, 0));
	MUST(ptrace(PTRACE_CONT, child, NULL, SIGUSR2));
	MUST(waitpid(child, NULL, 0));
}

ROOT_TEST(test_signal_replaced_by_ptrace_is_counted_as_lost)
{
	struct process *work = target_start(trace_child);
	struct process *probed = start_signal_probe(work, "children = true;");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(handler_log->received_count, 1);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR?"), 0);
	assert_int_equal(get_total(probed, "lost reason=unmatched"), 1);
}

static void signal_parent(void *unused)
{
	wait_at_barrier();
	MUST(kill(getppid(), SIGWINCH));
}

ROOT_TEST(test_filter_selects_receiver)
{
	struct process *work = target_start(signal_parent);
	struct process *probed = start_signal_probe(work, "");

	MUST(kill(work->pid, SIGURG));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_sent signal=SIGURG"), 1);
	assert_int_equal(get_total(probed, "signal_sent"), 1);
}
