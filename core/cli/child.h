/* SPDX-License-Identifier: BSD-2-Clause */
/* A command to measure. The child is forked first, and blocks until the probes are attached. */
#ifndef CLI_CHILD_H
#define CLI_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

struct child {
	pid_t pid;
	int barrier;
	bool reaped, terminated;
	int status; /* exit status, encoded as by a shell */
};

/* On failure, logs the error and sets `child->status`. Call before starting any thread. */
bool child_fork(struct child *child, char *const *command);

/* Unblocks the child. The first syscall that a probe records is the child's execve(). */
void child_release(struct child *child);

/* Makes a child that was never released exit, and reaps it. */
void child_cancel(struct child *child);

/* Sends SIGTERM, unless the child exits within 200 ms. */
void child_terminate(struct child *child);

void child_wait(struct child *child);

#endif
