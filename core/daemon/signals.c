// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/signals.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/main_loop.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "base/thread.h"
#include "plugin/hook.h"

#include <signal.h>

/* The timeout is a count of polls, which excludes time spent stopped by SIGSTOP. */
#define HANG_POLL_PERIOD_NS (100 * PROBED_MS)
#define HANG_POLL_COUNT 50

static sigset_t stop_signals, received_signals;
static struct hook_monitor main_thread_monitor;
static atomic_int stop_signal;
static atomic_bool is_reload_requested;

static _Noreturn void exit_if_main_thread_hangs(void)
{
	struct hook_call call = { 0 };

	for (int poll_count = 0; poll_count < HANG_POLL_COUNT;) {
		const uint64_t previous_start = call.started_at;

		sleep_ns(HANG_POLL_PERIOD_NS);
		call = hook_read_monitor(&main_thread_monitor);
		poll_count = call.hook && call.started_at == previous_start ? poll_count + 1 : 0;
	}
	log_fatal("%s: plugin %s hangs in its %s hook; exiting without the last report",
		  call.instance, call.plugin, call.hook);
	_exit(EXIT_FAILURE);
}

static void *receive_signals(void *unused)
{
	privilege_drop();
	while (!stop_signal) {
		const int signal = sigwaitinfo(&received_signals, NULL);

		if (signal < 0)
			continue;
		if (sigismember(&stop_signals, signal))
			stop_signal = signal;
		else if (signal == SIGHUP)
			is_reload_requested = true;
		main_loop_wake();
	}
	exit_if_main_thread_hangs();
}

static bool is_ignored(int signal)
{
	struct sigaction action;

	return !sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN;
}

/* These signals terminate the process by default, so they are received and discarded. */
static void add_unused_signals(sigset_t *set)
{
	static const int signals[] = { SIGALRM,	  SIGIO,   SIGPROF, SIGPWR,
				       SIGSTKFLT, SIGUSR1, SIGUSR2, SIGVTALRM };

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(set, signals[i]);
	for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++)
		sigaddset(set, signal);
}

int signals_start(enum hangup_action hangup_action)
{
	pthread_t thread;

	sigemptyset(&stop_signals);
	sigaddset(&stop_signals, SIGINT);
	sigaddset(&stop_signals, SIGTERM);
	if (hangup_action == HANGUP_STOPS && !is_ignored(SIGHUP))
		sigaddset(&stop_signals, SIGHUP);
	received_signals = stop_signals;
	if (hangup_action == HANGUP_RELOADS)
		sigaddset(&received_signals, SIGHUP);
	add_unused_signals(&received_signals);
	pthread_sigmask(SIG_BLOCK, &received_signals, NULL);
	hook_set_monitor(&main_thread_monitor);
	return thread_start(&thread, "probed-signals", receive_signals, NULL)
		       ?: -pthread_detach(thread);
}

int signals_get_stop_signal(void)
{
	return stop_signal;
}

bool signals_take_reload_request(void)
{
	return atomic_exchange(&is_reload_requested, false);
}

void signals_unblock_stop_signals(void)
{
	pthread_sigmask(SIG_UNBLOCK, &stop_signals, NULL);
}
