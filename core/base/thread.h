/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/*
 * Starts a joinable thread with the caller's capabilities and an alternate signal stack. The thread
 * blocks all signals except thread_crash_signals. `name` is a literal of up to 15 bytes.
 */
int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument);

/* The synchronous signals that a crash raises, terminated by 0. */
extern const int thread_crash_signals[];

/* Large enough for a signal handler that calls backtrace(). */
#define THREAD_SIGNAL_STACK_SIZE (64 << 10)

#endif
