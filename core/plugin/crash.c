// SPDX-License-Identifier: BSD-2-Clause
#include "plugin/crash.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "plugin/hook.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define MAX_FRAMES 64
#define UNWIND_TIMEOUT_SECONDS 5
#define MEMFD_PREFIX "/memfd:"

static struct sigaction previous_actions[NSIG];
static atomic_bool is_exit_allowed;

/*
 * Returns the file name of the plugin that contains `address`, or NULL. The name is that of the
 * memfd from which the plugin was loaded.
 */
static const char *find_plugin_file(const void *address, char target[static PATH_MAX])
{
	Dl_info object;
	const ssize_t length =
		dladdr(address, &object) ? readlink(object.dli_fname, target, PATH_MAX - 1) : -1;

	if (length < 0)
		return NULL;
	target[length] = '\0';
	target[strcspn(target, " ")] = '\0';
	return strncmp(target, MEMFD_PREFIX, strlen(MEMFD_PREFIX)) ? NULL
								   : target + strlen(MEMFD_PREFIX);
}

/* backtrace() and dladdr() take locks that the crashed code may hold. */
static void schedule_kill(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	const struct itimerspec timeout = { .it_value.tv_sec = UNWIND_TIMEOUT_SECONDS };
	timer_t timer;

	if (!timer_create(CLOCK_MONOTONIC, &event, &timer))
		timer_settime(timer, 0, &timeout, NULL);
}

/* Attributes a failure outside any hook, such as on a thread that a plugin started. */
static bool log_plugin_on_stack(const char *failure)
{
	void *frames[MAX_FRAMES];
	char target[PATH_MAX];
	int frame_count;

	schedule_kill();
	frame_count = backtrace(frames, MAX_FRAMES);
	for (int i = 0; i < frame_count; i++) {
		const char *const file = find_plugin_file(frames[i], target);

		if (file) {
			log_fatal("plugin %s %s", file, failure);
			return true;
		}
	}
	return false;
}

/* Returns false if the calling thread is not in a plugin's code. */
static bool log_failed_plugin(const char *failure)
{
	const struct hook_call call = hook_get_current();

	if (!call.hook)
		return log_plugin_on_stack(failure);
	log_fatal("%s: plugin %s %s in its %s hook", call.instance, call.plugin, failure,
		  call.hook);
	return true;
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
	const bool is_sent = info->si_code <= 0;
	char failure[32];

	sigaction(signal, &previous_actions[signal], NULL);
	snprintf(failure, sizeof(failure), "crashed with SIG%s", sigabbrev_np(signal));
	if (is_sent && info->si_pid != getpid())
		log_fatal("process %d sent SIG%s", info->si_pid, sigabbrev_np(signal));
	else if (!log_failed_plugin(failure))
		log_fatal("%s", failure);
	/* A fault recurs when the handler returns, which preserves its address in the core dump. */
	if (is_sent || signal == SIGTRAP || signal == SIGSYS)
		raise(signal);
}

static void on_exit_call(int status, void *context)
{
	char failure[32];

	snprintf(failure, sizeof(failure), "called exit(%d)", status);
	if (!is_exit_allowed && log_failed_plugin(failure))
		_exit(EXIT_FAILURE);
}

void crash_install_handlers(void)
{
	static char signal_stack[THREAD_SIGNAL_STACK_SIZE];
	const struct sigaction action = { .sa_sigaction = on_crash,
					  .sa_flags = SA_SIGINFO | SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) }, NULL);
	for (const int *signal = thread_crash_signals; *signal; signal++)
		sigaction(*signal, &action, &previous_actions[*signal]);
	on_exit(on_exit_call, NULL);
}

void crash_allow_exit(void)
{
	is_exit_allowed = true;
}
