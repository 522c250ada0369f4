/* SPDX-License-Identifier: BSD-2-Clause */
/* A mostly idle server for fault injection: a thread pool that a timer feeds through a queue. */
#ifndef TESTS_SERVER_H
#define TESTS_SERVER_H

#include "why.h"

#define WORKERS 16
#define SERVER_THREADS (WORKERS + 1)

/* Marks a function that must appear in stacks. */
#define VISIBLE_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

struct server {
	/* Runs after the normal part of each request. `fault` may be NULL. */
	void (*fault)(unsigned int request);
	/*
	 * Runs once before the threads start. If `prepare` is NULL, the server runs at real-time
	 * priority.
	 */
	void (*prepare)(void *context);
	void *context;
	unsigned int batch; /* requests per arrival, at an unchanged mean rate; 0 means 1 */
};

/*
 * Returns once the server is running. The rate is 400 requests per second, or less under emulation.
 */
struct process *server_start(struct server description);

/* Computes for `ns` in the caller's own frame, outside any syscall. */
static inline __attribute__((always_inline)) void compute_for_ns(uint64_t ns)
{
	for (const uint64_t end = get_time_ns() + ns; get_time_ns() < end;)
		for (volatile int i = 0; i < 2000; i++)
			;
}

#endif
