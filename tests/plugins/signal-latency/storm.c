// SPDX-License-Identifier: BSD-2-Clause
/* This test needs two CPUs that run in parallel, which the VM does not provide. */
#include "support.h"

static void record_signal_and_spin(int signal)
{
	record_signal(signal);
	spin_for_ns(MS);
}

static void install_spinning_handler(void *unused)
{
	pin_to_cpu(0);
	install_handler(SIGUSR1, record_signal_and_spin, 0);
	wait_at_barrier();
}

static void send_signals_continuously(void *work)
{
	pin_to_cpu(1);
	while (handler_log->received_count < 200)
		MUST(kill(((struct process *)work)->pid, SIGUSR1));
}

ROOT_TEST(test_signal_storm_latency_is_attributed_to_handler_mask)
{
	struct process *work = target_start(install_spinning_handler);
	struct process *probed = start_signal_probe(work, "");

	workload_finish(workload_start(send_signals_continuously, work));
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "signal_delivery"), handler_log->received_count);
	assert_int_equal(get_total(probed, "signal_sent result=queued"),
			 handler_log->received_count);
	/* An unmasked signal takes as long as a handler only if the hypervisor steals CPU time. */
	assert_in_range(
		count_samples_within(probed, MS, TIMEOUT_NS, "signal_delivery target=running"), 0,
		handler_log->received_count / 10);
}
