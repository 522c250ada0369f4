// SPDX-License-Identifier: BSD-2-Clause
#include "base/worker.h"

#include "base/clock.h"
#include "base/main_loop.h"
#include "base/memory.h"
#include "base/thread.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <probed/plugin.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <utlist.h>

/* The worker blocks while the output queue holds this many items. */
#define BACKLOG_MAX 1024
#define STOP_TIMEOUT_NS (100 * PROBED_MS)

struct worker {
	struct worker_job job;
	void *state;
	pthread_t thread;
	int epoll_fd;
	int wake, ready; /* eventfds that signal the worker and the main thread */
	struct event *on_ready;
	atomic_uint reference_count, flushes_requested, flushes_done;
	atomic_bool stopping;

	pthread_mutex_t lock; /* guards the fields below */
	pthread_cond_t drained;
	struct work_item *input_queue, *output_queue;
	size_t backlog;
};

static void discard_items(const struct worker *worker, struct work_item *items)
{
	while (items)
		worker->job.discard(TAKE(items, items->next));
}

static void release_worker(struct worker *worker)
{
	if (--worker->reference_count)
		return;
	discard_items(worker, worker->input_queue);
	discard_items(worker, worker->output_queue);
	close(worker->epoll_fd);
	close(worker->wake);
	close(worker->ready);
	free(worker);
}

static void *run_worker_thread(void *argument)
{
	struct worker *const worker = argument;
	struct epoll_event events[16];

	while (!worker->stopping) {
		const unsigned int requested = worker->flushes_requested;
		const bool flushing = requested != worker->flushes_done;

		worker->job.iterate(worker, worker->state, flushing);
		worker->flushes_done = requested;
		if (flushing)
			eventfd_write(worker->ready, 1);
		if (epoll_wait(worker->epoll_fd, events, ARRAY_SIZE(events),
			       worker->job.period_ms) > 0)
			eventfd_read(worker->wake, &(eventfd_t){ 0 });
	}
	worker->job.free_state(worker->state);
	release_worker(worker);
	return NULL;
}

static struct work_item *dequeue_item(struct worker *worker, struct work_item **list)
{
	struct work_item *item;

	pthread_mutex_lock(&worker->lock);
	item = *list;
	if (item)
		DL_DELETE(*list, item);
	if (item && list == &worker->output_queue && !--worker->backlog)
		pthread_cond_signal(&worker->drained);
	pthread_mutex_unlock(&worker->lock);
	return item;
}

/* Dequeues one item at a time, because the `deliver` callback may call worker_flush(). */
static void deliver_items(struct worker *worker)
{
	struct work_item *item;

	for (int i = 0; i < BACKLOG_MAX; i++) {
		item = dequeue_item(worker, &worker->output_queue);
		if (!item)
			return;
		worker->job.deliver(item);
		worker->job.discard(item);
	}
	eventfd_write(worker->ready, 1);
}

static void on_ready(evutil_socket_t fd, short what, void *worker)
{
	eventfd_read(fd, &(eventfd_t){ 0 });
	deliver_items(worker);
}

struct worker *worker_start(struct worker_job job, void *state, int epoll_fd)
{
	struct worker *const worker = allocate(1, sizeof(*worker));
	int error;

	*worker = (struct worker){
		.job = job,
		.state = state,
		.epoll_fd = epoll_fd,
		.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.reference_count = 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.drained = PTHREAD_COND_INITIALIZER,
	};
	if (worker->ready < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, worker->wake,
					   &(struct epoll_event){ EPOLLIN }) != 0) {
		error = errno;
	} else {
		worker->reference_count++;
		error = -thread_start(&worker->thread, job.name, run_worker_thread, worker);
	}
	if (error) {
		job.free_state(state);
		worker->reference_count = 1;
		release_worker(worker);
		errno = error;
		return NULL;
	}
	worker->on_ready = check_allocation(
		event_new(job.loop, worker->ready, EV_READ | EV_PERSIST, on_ready, worker));
	event_add(worker->on_ready, NULL);
	return worker;
}

void worker_stop(struct worker *worker)
{
	const struct timespec deadline = make_timespec(probed_now() + STOP_TIMEOUT_NS);

	event_free(worker->on_ready);
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_signal(&worker->drained);
	pthread_mutex_unlock(&worker->lock);
	eventfd_write(worker->wake, 1);
	if (pthread_clockjoin_np(worker->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0)
		pthread_detach(worker->thread);
	release_worker(worker);
}

void worker_submit_item(struct worker *worker, struct work_item *item)
{
	pthread_mutex_lock(&worker->lock);
	DL_APPEND(worker->input_queue, item);
	pthread_mutex_unlock(&worker->lock);
	eventfd_write(worker->wake, 1);
}

void worker_flush(struct worker *worker, uint64_t timeout_ns)
{
	const uint64_t deadline = probed_now() + timeout_ns;
	const unsigned int requested = ++worker->flushes_requested;
	struct pollfd ready = { .fd = worker->ready, .events = POLLIN };
	bool done = false;

	eventfd_write(worker->wake, 1);
	for (uint64_t now = probed_now(); !done && now < deadline; now = probed_now()) {
		poll(&ready, 1, (int)((deadline - now) / PROBED_MS) + 1);
		eventfd_read(worker->ready, &(eventfd_t){ 0 });
		done = (int)(worker->flushes_done - requested) >= 0;
		deliver_items(worker);
	}
}

static bool is_flushed(const void *context)
{
	const struct worker *const worker = context;

	return worker->flushes_done == worker->flushes_requested;
}

void worker_flush_in_loop(struct worker *worker, uint64_t timeout_ns)
{
	worker->flushes_requested++;
	eventfd_write(worker->wake, 1);
	main_loop_wait_until(is_flushed, worker, timeout_ns);
	deliver_items(worker);
}

struct work_item *worker_receive_item(struct worker *worker)
{
	return worker->stopping ? NULL : dequeue_item(worker, &worker->input_queue);
}

void worker_return_item(struct worker *worker, struct work_item *item)
{
	bool first;

	pthread_mutex_lock(&worker->lock);
	while (worker->backlog >= BACKLOG_MAX && !worker->stopping)
		pthread_cond_wait(&worker->drained, &worker->lock);
	first = !worker->backlog++;
	DL_APPEND(worker->output_queue, item);
	pthread_mutex_unlock(&worker->lock);
	if (first)
		eventfd_write(worker->ready, 1);
}
