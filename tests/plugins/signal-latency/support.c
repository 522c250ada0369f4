// SPDX-License-Identifier: BSD-2-Clause
#include "support.h"

struct signal_log *handler_log;

void record_signal(int signal)
{
	const uint64_t time = get_time_ns();

	handler_log->times[handler_log->received_count % LOG_CAPACITY] = time;
	handler_log->received_count++;
}

void install_handler(int signal, void (*handler)(int), int flags)
{
	MUST(sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags },
		       NULL));
}

void change_signal_mask(int how, int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	assert_int_equal(pthread_sigmask(how, &set, NULL), 0);
}

struct process *target_start(void (*body)(void *context))
{
	struct process *work;

	handler_log = allocate_shared(sizeof(*handler_log));
	work = workload_start(body, NULL);
	workload_step(work);
	return work;
}

struct process *start_signal_probe(const struct process *work, const char *options)
{
	return daemon_start(WITH_PROBES("signal-latency = { pid = %d; %s };"), work->pid, options);
}

uint64_t count_losses(struct process *probed)
{
	/* The VM's kernels use fexit, not kmem_cache_free, and before Linux 7.0 skip no syscall. */
	const bool has_unrelated_skips =
		!getenv("PROBED_TEST_VM") ||
		parse_number_after(read_file("/proc/version"), "version ", 0) >= 7;

	return get_total(probed, "lost") -
	       (has_unrelated_skips ? get_total(probed, "lost reason=recursion") : 0);
}
