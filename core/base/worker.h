/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread for blocking work: reads of other users' process memory, /proc entries and files have
 * unbounded latency. The thread runs in iterations and exchanges work items with the main thread.
 */
#ifndef BASE_WORKER_H
#define BASE_WORKER_H

#include <stdbool.h>
#include <stdint.h>

/* The first member of every work item. The thread that dequeues an item owns the item. */
struct work_item {
	struct work_item *prev, *next;
};

struct event_base;
struct worker;

struct worker_job {
	const char *name;
	struct event_base *loop; /* the main loop */
	int period_ms;		 /* maximum delay between iterations */
	/*
	 * These two callbacks run on the worker thread. `flushing` is true if the main thread is
	 * waiting for this iteration.
	 */
	void (*iterate)(struct worker *worker, void *state, bool flushing);
	void (*free_state)(void *state);
	void (*deliver)(struct work_item *item); /* runs on the main thread */
	void (*discard)(void *item);		 /* runs on either thread, also after `deliver` */
};

/* Takes ownership of `epoll_fd`. An event on `epoll_fd` starts an iteration early. */
struct worker *worker_start(struct worker_job job, void *state, int epoll_fd);

/* Discards undelivered items. A blocked thread is detached and frees its own state later. */
void worker_stop(struct worker *worker);

void worker_submit_item(struct worker *worker, struct work_item *item);

/* Starts an iteration and delivers items until the iteration ends or `timeout_ns` elapses. */
void worker_flush(struct worker *worker, uint64_t timeout_ns);

/*
 * Like worker_flush(), but runs the main loop while waiting. Main loop callbacks must not call this
 * function.
 */
void worker_flush_in_loop(struct worker *worker, uint64_t timeout_ns);

/*
 * Only the worker thread may call these functions. worker_receive_item() returns NULL if the input
 * queue is empty.
 */
struct work_item *worker_receive_item(struct worker *worker);
void worker_return_item(struct worker *worker, struct work_item *item);

#endif
