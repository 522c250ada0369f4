// SPDX-License-Identifier: BSD-2-Clause
/* Tests of handlers = true, compared with timestamps taken by the senders and handlers. */
#include "support.h"

#include <pthread.h>
#include <sys/wait.h>

#define ROUNDS 20
#define DELAY_NS (5 * MS)
#define TOLERANCE scale_timeout(200 * US)

static struct process *trace_named_handlers(const struct process *work, const char *first,
					    const char *second)
{
	const char *const self = get_build_path("tests/plugins/signal-latency/handlers");

	return start_signal_probe(work,
				  format_text("handlers = true; handler = [ '%s:%s', '%s:%s' ];"
					      "slower_than = '1ns'; max_events = 1000;",
					      self, first, self, second ?: first));
}

struct trial {
	unsigned int sender_cpu; /* the target runs on CPU 0 */
	char ready_state;
	struct process *work;
	uint64_t *sent;
};

static void send_rounds(void *context)
{
	const struct trial *const trial = context;

	pin_to_cpu(trial->sender_cpu);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		wait_for_state(trial->work, trial->ready_state);
		/*
		 * The target is also in state R while the previous handler runs with the signal
		 * masked.
		 */
		wait_until(trial->ready_state != 'R' || handler_log->ready > i);
		sleep_for_ns(MS);
		trial->sent[i] = get_time_ns();
		MUST(kill(trial->work->pid, SIGUSR1));
		while (handler_log->received_count <= i)
			handler_log->sends = i + 1;
	}
	handler_log->done = true;
}

/*
 * Compares each handler entry latency with the sender and handler timestamps. Returns the stopped
 * daemon.
 */
static struct process *run_trial(void (*target)(void *), unsigned int sender_cpu, char ready_state)
{
	struct trial trial = { .sender_cpu = sender_cpu, .ready_state = ready_state };
	struct process *probed;
	const json_t *entries, *entry;
	size_t i, match_count = 0;

	trial.sent = allocate_shared(ROUNDS * sizeof(*trial.sent));
	trial.work = target_start(target);
	probed = trace_named_handlers(trial.work, "record_signal", NULL);
	workload_release(trial.work);
	workload_finish(workload_start(send_rounds, &trial));
	daemon_stop(probed);

	entries = get_records(probed, "signal_handler_entry type=event handler=record_signal");
	assert_int_equal(json_array_size(entries), ROUNDS);
	json_array_foreach(entries, i, entry) {
		const uint64_t measured = record_get_number(entry, "value");
		const uint64_t expected = handler_log->times[i] - trial.sent[i];

		assert_true(measured <= expected);
		match_count += expected - measured < TOLERANCE;
	}
	/* Either process may be preempted between its own timestamp and the probe's timestamp. */
	assert_in_range(match_count, ROUNDS / 2, ROUNDS);
	assert_true(get_total_ns(probed, "signal_delivery") <
		    get_total_ns(probed, "signal_handler_entry"));
	assert_in_range(get_total(probed, "lost"), 0, get_skip_loss_limit(probed));
	return probed;
}

static void prepare_target(void)
{
	pin_to_cpu(0);
	install_handler(SIGUSR1, record_signal, 0);
	wait_at_barrier();
}

static void sleep_until_done(void *unused)
{
	prepare_target();
	while (!handler_log->done)
		pause();
}

static void spin_until_done(void *unused)
{
	prepare_target();
	while (!handler_log->done)
		handler_log->ready = handler_log->received_count + 1;
}

static void unmask_after_delay(void *unused)
{
	change_signal_mask(SIG_BLOCK, SIGUSR1);
	prepare_target();
	for (unsigned int i = 1; i <= ROUNDS; i++) {
		wait_until(handler_log->sends == i);
		sleep_for_ns(DELAY_NS);
		change_signal_mask(SIG_UNBLOCK, SIGUSR1);
		change_signal_mask(SIG_BLOCK, SIGUSR1);
	}
}

ROOT_TEST(test_entry_latency_for_sleeping_target)
{
	struct process *probed = run_trial(sleep_until_done, 1, 'S');

	assert_in_range(get_total(probed, "signal_handler_entry target=sleeping"), ROUNDS - 2,
			ROUNDS);
	assert_int_equal(get_total(probed, "signal_mask_delay"), 0);
}

ROOT_TEST(test_entry_latency_for_running_target)
{
	struct process *probed = run_trial(spin_until_done, 1, 'R');

	assert_true(get_total(probed, "signal_handler_entry target=running") > 0);
	assert_int_equal(get_total(probed, "signal_handler_entry target=runn*"), ROUNDS);
	assert_int_equal(get_total(probed, "signal_mask_delay"), 0);
	assert_true(get_total(probed, "signal_sched_delay target=running") <
		    get_total(probed, "signal_delivery target=running"));
}

/* The sender occupies the target's CPU until the scheduler preempts the sender. */
ROOT_TEST(test_entry_latency_for_runnable_target)
{
	struct process *probed = run_trial(spin_until_done, 0, 'R');
	const uint64_t delivery = get_total_ns(probed, "signal_delivery");

	assert_int_equal(get_total(probed, "signal_handler_entry target=runnable"), ROUNDS);
	assert_in_range(get_total_ns(probed, "signal_sched_delay"), delivery * 3 / 4, delivery);
	assert_int_equal(get_total(probed, "signal_mask_delay"), 0);
}

ROOT_TEST(test_entry_latency_for_masked_target)
{
	struct process *probed = run_trial(unmask_after_delay, 1, 'S');

	assert_int_equal(get_total(probed, "signal_handler_entry target=masked"), ROUNDS);
	assert_in_range(get_total_ns(probed, "signal_mask_delay"), ROUNDS * DELAY_NS,
			get_total_ns(probed, "signal_delivery"));
	assert_int_equal(get_total(probed, "signal_sched_delay"), 0);
}

static sigjmp_buf jump_buffer;
static volatile bool should_jump;

__attribute__((noinline)) static void on_inner_signal(int signal)
{
	if (should_jump)
		siglongjmp(jump_buffer, 1);
	sleep_for_ns(DELAY_NS);
}

static void on_outer_signal(int signal)
{
	sleep_for_ns(DELAY_NS);
	if (!sigsetjmp(jump_buffer, true))
		raise(SIGUSR2);
}

/* Stores the duration of raise() in handled->times[index]. */
static void time_raise(int signal, unsigned int index)
{
	const uint64_t start_ns = get_time_ns();

	raise(signal);
	handler_log->times[index] = get_time_ns() - start_ns;
}

static void use_alternate_stack(void)
{
	const size_t size = 1 << 20;

	MUST(sigaltstack(&(stack_t){ .ss_sp = allocate_zeroed(size), .ss_size = size }, NULL));
}

static void raise_nested_signals(void *unused)
{
	use_alternate_stack();
	install_handler(SIGUSR1, on_outer_signal, 0);
	install_handler(SIGUSR2, on_inner_signal, SA_ONSTACK);
	wait_at_barrier();
	time_raise(SIGUSR1, 0);
	should_jump = true;
	time_raise(SIGUSR1, 1);
}

ROOT_TEST(test_nested_handlers_have_separate_durations)
{
	struct process *work = target_start(raise_nested_signals);
	struct process *probed = trace_named_handlers(work, "on_outer_signal", "on_inner_signal");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(
		get_total(probed, "signal_handler_entry signal=SIGUSR1 handler=on_outer_signal"),
		2);
	assert_int_equal(
		get_total(probed, "signal_handler_entry signal=SIGUSR2 handler=on_inner_signal"),
		2);
	assert_int_equal(get_total(probed, "signal_handler_run signal=SIGUSR1"), 2);
	assert_in_range(get_total_ns(probed, "signal_handler_run signal=SIGUSR1"), 3 * DELAY_NS,
			handler_log->times[0] + handler_log->times[1]);
	/* The second SIGUSR2 handler left through siglongjmp(), so only one run is recorded. */
	assert_int_equal(get_total(probed, "signal_handler_run signal=SIGUSR2"), 1);
	assert_in_range(get_total_ns(probed, "signal_handler_run signal=SIGUSR2"), DELAY_NS,
			handler_log->times[0] - DELAY_NS);
	assert_int_equal(count_losses(probed), 1);
}

static void jump_then_return(void *unused)
{
	install_handler(SIGUSR2, on_inner_signal, 0);
	wait_at_barrier();
	should_jump = true;
	for (volatile int i = 0; i < 100; i++)
		if (!sigsetjmp(jump_buffer, true))
			raise(SIGUSR2);
	should_jump = false;
	/* A direct call of the handler must not be recorded. */
	on_inner_signal(SIGUSR2);
	time_raise(SIGUSR2, 0);
}

ROOT_TEST(test_siglongjmp_records_no_duration)
{
	struct process *work = target_start(jump_then_return);
	struct process *probed = trace_named_handlers(work, "on_inner_signal", NULL);

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_handler_entry"), 101);
	assert_int_equal(get_total(probed, "signal_handler_run"), 1);
	assert_in_range(get_total_ns(probed, "signal_handler_run"), DELAY_NS,
			handler_log->times[0]);
	assert_int_equal(get_total(probed, "lost reason=unmatched"), 100);
}

static void raise_inner_signal(int signal)
{
	raise(SIGUSR2);
}

static void *jump_out_of_nested_handlers(void *alternate_stack)
{
	MUST(sigaltstack(alternate_stack, NULL));
	if (!sigsetjmp(jump_buffer, true))
		raise(SIGUSR1);
	record_signal(0);
	return NULL;
}

/*
 * The alternate stack is part of the main thread's stack, so its address is above the second
 * thread's stack.
 */
static void run_thread_with_alternate_stack(void *unused)
{
	char stack_memory[256 << 10];
	stack_t stack = { .ss_sp = stack_memory, .ss_size = sizeof(stack_memory) };
	pthread_t thread;

	install_handler(SIGUSR1, raise_inner_signal, SA_ONSTACK);
	install_handler(SIGUSR2, on_inner_signal, 0);
	should_jump = true;
	wait_at_barrier();
	assert_int_equal(pthread_create(&thread, NULL, jump_out_of_nested_handlers, &stack), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

ROOT_TEST(test_siglongjmp_from_alternate_stack_discards_its_frames)
{
	struct process *work = target_start(run_thread_with_alternate_stack);
	struct process *probed = trace_named_handlers(work, "on_inner_signal", "record_signal");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_handler_entry handler=on_inner_signal"), 1);
	assert_int_equal(get_total(probed, "signal_handler_entry handler=record_signal"), 0);
	assert_int_equal(get_total(probed, "lost reason=unmatched"), 2);
}

#define MAX_FRAMES 8
#define OVERFLOW_DEPTH (MAX_FRAMES + 3)

static void raise_recursively(int signal)
{
	static int depth;

	if (++depth < OVERFLOW_DEPTH)
		raise(signal);
}

static void overflow_handler_frames(void *unused)
{
	install_handler(SIGUSR1, raise_recursively, SA_NODEFER);
	wait_at_barrier();
	raise(SIGUSR1);
}

ROOT_TEST(test_frame_overflow_evicts_and_counts_outermost_handlers)
{
	struct process *work = target_start(overflow_handler_frames);
	struct process *probed = trace_named_handlers(work, "raise_recursively", "record_signal");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_handler_entry"), OVERFLOW_DEPTH);
	assert_int_equal(get_total(probed, "signal_handler_run"), MAX_FRAMES);
	assert_int_equal(get_total(probed, "lost reason=map_full"), OVERFLOW_DEPTH - MAX_FRAMES);
}

static void unblock_three_signals(void *unused)
{
	sigset_t all;

	install_handler(SIGUSR1, record_signal, 0);
	install_handler(SIGUSR2, on_inner_signal, 0);
	install_handler(SIGHUP, SIG_IGN, 0);
	wait_at_barrier();
	sigfillset(&all);
	MUST(sigprocmask(SIG_BLOCK, &all, NULL));
	raise(SIGHUP);
	raise(SIGUSR1);
	raise(SIGUSR2);
	MUST(sigprocmask(SIG_UNBLOCK, &all, NULL));
}

ROOT_TEST(test_stacked_handlers_run_in_reverse_and_skip_ignored_signal)
{
	struct process *work = target_start(unblock_three_signals);
	struct process *probed = trace_named_handlers(work, "record_signal", "on_inner_signal");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery"), 3);
	assert_int_equal(get_total(probed, "signal_handler_entry"), 2);
	assert_int_equal(get_total(probed, "signal_handler_run"), 2);
	assert_true(get_total_ns(probed, "signal_handler_entry signal=SIGUSR1") >
		    get_total_ns(probed, "signal_delivery signal=SIGUSR1") + DELAY_NS);
	assert_true(get_total_ns(probed, "signal_handler_run signal=SIGUSR2") >= DELAY_NS);
	assert_int_equal(count_losses(probed), 0);
}

static size_t count_perf_events(const struct process *probed)
{
	const char *const listing =
		get_stdout(run_command("ls", "-l", format_text("/proc/%d/fd", probed->pid)));

	return count_occurrences(listing, "perf_event");
}

static void raise_until_done(void *unused)
{
	install_handler(SIGUSR2, on_inner_signal, 0);
	wait_at_barrier();
	while (!handler_log->done)
		raise(SIGUSR2);
}

ROOT_TEST(test_discovered_handler_uprobe_is_removed_at_process_exit)
{
	struct process *work = target_start(raise_until_done);
	struct process *probed = start_signal_probe(work, "handlers = true; burst_rate = 10;");
	const json_t *burst;

	workload_release(work);
	wait_until(get_total(probed, "signal_handler_run") && count_events(probed, "signal_burst"));
	assert_int_equal(count_perf_events(probed), 1);
	handler_log->done = true;
	wait_until(count_perf_events(probed) == 0);
	daemon_stop(probed);
	assert_true(get_total(probed,
			      "signal_handler_entry handler=on_inner_signal target=running") > 0);
	assert_int_equal(get_total(probed, "signal_handler_run") + count_losses(probed),
			 get_total(probed, "signal_delivery"));

	burst = json_array_get(get_records(probed,
					   "signal_burst type=event signal=SIGUSR2 runtime= pid=%d",
					   work->pid),
			       0);
	assert_in_range(record_get_number(burst, "value"), 11, 11 * SECOND / (10 * DELAY_NS));
	assert_in_range(1000 * strtod(record_get_label(burst, "handler_share"), NULL), 500, 1000);
}

#define WORKERS 8

static void run_workers(void *unused)
{
	install_handler(SIGUSR1, record_signal, 0);
	wait_at_barrier();
	for (int i = 0; i < WORKERS; i++) {
		if (!MUST(fork())) {
			raise(SIGUSR1);
			wait_until(handler_log->done);
			_exit(0);
		}
	}
	while (wait(NULL) > 0)
		;
}

ROOT_TEST(test_uprobes_are_removed_at_process_exit_or_reload)
{
	struct process *work = target_start(run_workers);
	struct process *unchanged = start_signal_probe(work, "handlers = true; children = true;");
	struct process *reloaded = start_signal_probe(work, "handlers = true; children = true;");

	workload_release(work);
	wait_until(count_perf_events(unchanged) == WORKERS &&
		   count_perf_events(reloaded) == WORKERS);
	daemon_reload(reloaded, WITH_PROBES(""));
	assert_int_equal(count_perf_events(reloaded), 0);
	handler_log->done = true;
	wait_until(count_perf_events(unchanged) == 0);
	daemon_stop(unchanged);
	daemon_stop(reloaded);
}

static void raise_signal_burst(void *comm)
{
	set_comm(comm);
	install_handler(SIGUSR1, record_signal, 0);
	wait_at_barrier();
	while (!handler_log->done)
		raise(SIGUSR1);
}

ROOT_TEST(test_burst_outside_pid_namespace_has_no_pid)
{
	const char *const comm = make_unique_comm("burst");
	struct process *work, *probed;

	handler_log = allocate_shared(sizeof(*handler_log));
	work = workload_start(raise_signal_burst, (void *)comm);
	workload_step(work);
	probed = daemon_launch(
		(struct launch){ .new_pid_namespace = true },
		write_config_file(
			WITH_PROBES("signal-latency = { comm = '%s'; burst_rate = 10; };"), comm));
	workload_release(work);
	wait_until(count_events(probed, "signal_burst"));
	handler_log->done = true;
	assert_int_equal(count_events(probed, "signal_burst pid=?*"), 0);
}

static void assert_options_rejected(const char *options, const char *expected_error)
{
	struct process *const probed =
		run_command(PROBED, "-d", "1ms", "-c",
			    write_config_file(WITH_PROBES("signal-latency = { %s };"), options));

	assert_int_equal(probed->status, 1);
	assert_contains(get_stderr(probed), expected_error);
}

ROOT_TEST(test_invalid_handler_options_are_rejected)
{
	const char *const own = format_text("pid = %d; handlers = true;", getpid());

	assert_options_rejected("handlers = true;", "needs a pid, comm or cgroup filter");
	assert_options_rejected("handler = '/bin/sh:main';", "needs handlers = true");
	assert_options_rejected(format_text("%s handler = 'main';", own), "/path/to/binary:symbol");
	assert_options_rejected(format_text("%s handler = '%s:absent';", own, PROBED),
				"no such function");
}
