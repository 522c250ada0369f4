// SPDX-License-Identifier: BSD-2-Clause
#include "base/thread.h"

#include "base/memory.h"

#include <signal.h>

const int thread_crash_signals[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, 0 };

struct thread_entry {
	const char *name;
	void *(*function)(void *);
	void *argument;
};

static void *run_thread(void *allocated_entry)
{
	const struct thread_entry entry = *(struct thread_entry *)allocated_entry;
	char signal_stack[THREAD_SIGNAL_STACK_SIZE];
	stack_t previous;
	void *result;

	free(allocated_entry);
	pthread_setname_np(pthread_self(), entry.name);
	sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) },
		    &previous);
	result = entry.function(entry.argument);
	sigaltstack(&previous, NULL);
	return result;
}

int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument)
{
	struct thread_entry *const entry = allocate(1, sizeof(*entry));
	pthread_attr_t attributes;
	sigset_t blocked;
	int error;

	*entry = (struct thread_entry){ name, function, argument };
	sigfillset(&blocked);
	for (const int *signal = thread_crash_signals; *signal; signal++)
		sigdelset(&blocked, *signal);
	pthread_attr_init(&attributes);
	error = pthread_attr_setsigmask_np(&attributes, &blocked)
			?: pthread_create(thread, &attributes, run_thread, entry);
	pthread_attr_destroy(&attributes);
	if (error)
		free(entry);
	return -error;
}
