// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests that each process has its own pending signal table, despite slot collisions and memory
 * reuse.
 */
#include "support.h"

#include <sys/wait.h>

#define GROUP_SIZE 300 /* exceeds the number of slots */
#define GENERATIONS 5
#define CHILDREN_PER_GENERATION 40
#define BURST_RATE 10

/* Time for the kernel to free the tasks that have been reaped. */
#define TASK_FREE_DELAY_NS (100 * MS)

static void reap_children(unsigned int count)
{
	while (count--)
		MUST(wait(NULL));
	sleep_for_ns(TASK_FREE_DELAY_NS);
}

static _Noreturn void block_one_signal_and_receive_another(int release)
{
	char byte;

	raise(SIGUSR1);
	handler_log->sends++;
	MUST(read(release, &byte, 1));
	raise(SIGUSR2);
	change_signal_mask(SIG_UNBLOCK, SIGUSR1);
	_exit(0);
}

/* Returns a pipe. Each byte written to the pipe releases one child. */
static int start_child_group(void)
{
	const unsigned int before = handler_log->sends;
	int pipe_fds[2];

	MUST(pipe(pipe_fds));
	for (int i = 0; i < GROUP_SIZE; i++)
		if (!MUST(fork()))
			block_one_signal_and_receive_another(pipe_fds[0]);
	wait_until(handler_log->sends == before + GROUP_SIZE);
	return pipe_fds[1];
}

static void finish_child_group(int release)
{
	assert_int_equal(write(release, allocate_zeroed(GROUP_SIZE), GROUP_SIZE), GROUP_SIZE);
	reap_children(GROUP_SIZE);
}

static void block_signals_in_many_processes(void *unused)
{
	int early, late;

	install_handler(SIGUSR1, record_signal, 0);
	install_handler(SIGUSR2, record_signal, 0);
	change_signal_mask(SIG_BLOCK, SIGUSR1);
	wait_at_barrier();
	early = start_child_group();
	late = start_child_group();
	finish_child_group(early);
	finish_child_group(late);
}

/*
 * Most processes of the second group find their slot occupied at their first signal, and free at
 * their second.
 */
ROOT_TEST(test_slot_collisions_lose_no_pending_signal)
{
	struct process *work = target_start(block_signals_in_many_processes);
	struct process *probed = start_signal_probe(work, "children = true;");

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(handler_log->received_count, 4 * GROUP_SIZE);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR1 target=masked"),
			 2 * GROUP_SIZE);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR2"), 2 * GROUP_SIZE);
	assert_int_equal(count_losses(probed), 0);
}

static _Noreturn void raise_signals_below_burst_rate(void)
{
	for (int i = 0; i < BURST_RATE; i++)
		raise(SIGUSR1);
	_exit(0);
}

static void run_child_generations(void *unused)
{
	install_handler(SIGUSR1, record_signal, 0);
	wait_at_barrier();
	for (int generation = 0; generation < GENERATIONS; generation++) {
		for (int i = 0; i < CHILDREN_PER_GENERATION; i++)
			if (!MUST(fork()))
				raise_signals_below_burst_rate();
		reap_children(CHILDREN_PER_GENERATION);
	}
}

ROOT_TEST(test_reused_task_memory_inherits_no_signal_state)
{
	struct process *work = target_start(run_child_generations);
	struct process *probed = start_signal_probe(
		work, format_text("children = true; burst_rate = %d;", BURST_RATE));

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery signal=SIGUSR1"),
			 GENERATIONS * CHILDREN_PER_GENERATION * BURST_RATE);
	assert_int_equal(count_events(probed, "signal_burst"), 0);
}
