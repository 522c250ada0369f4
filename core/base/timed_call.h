/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs, with a timeout, system calls that a target process can block indefinitely: calls that
 * access its file systems or take its mmap lock. No signal interrupts these calls, so each call
 * runs on a thread that can be abandoned.
 */
#ifndef BASE_TIMED_CALL_H
#define BASE_TIMED_CALL_H

#include <stdbool.h>
#include <stddef.h>

/* The format of the resource for calls that take the mmap lock of a task. */
#define TASK_MEMORY_RESOURCE "the memory of task %d"

struct timed_call {
	/*
	 * The resource that the call accesses, as a phrase for the log. After a timeout, calls with
	 * an equal `resource` fail immediately, until RETRY_DELAY_NS after the abandoned call
	 * returns.
	 */
	const char *resource;
	/*
	 * Both callbacks receive a copy of the context, which must not point to the caller's
	 * memory.
	 */
	void (*run)(void *context);
	void (*discard)(void *context); /* frees the result of an abandoned call; may be NULL */
	bool is_cleanup;		/* run even if `resource` has timed out */
};

/*
 * Returns 0 and updates `context`, or returns -ETIMEDOUT or the negative errno of pthread_create().
 * Blocks for up to a second, so the main thread must not call this function.
 */
int timed_call_run(const struct timed_call *call, void *context, size_t context_size);

#endif
