// SPDX-License-Identifier: BSD-2-Clause
#include "server.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#define REQUEST_PERIOD_NS (2500 * US)
#define REQUEST_NS (50 * US)

static struct server server;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER;
static unsigned int arrived, taken;

static VISIBLE_FRAME void handle_request(unsigned int request)
{
	compute_for_ns(REQUEST_NS);
	if (server.fault)
		server.fault(request);
}

static _Noreturn void *run_worker(void *unused)
{
	for (;;) {
		unsigned int request;

		pthread_mutex_lock(&queue_lock);
		while (taken == arrived)
			pthread_cond_wait(&arrival, &queue_lock);
		request = taken++;
		pthread_mutex_unlock(&queue_lock);
		handle_request(request);
	}
}

/*
 * Drops the requests that exceed the pool's capacity, so that no backlog keeps the workers
 * permanently busy.
 */
static void dispatch_requests(unsigned int requests)
{
	while (requests--) {
		pthread_mutex_lock(&queue_lock);
		arrived += arrived - taken < WORKERS;
		pthread_mutex_unlock(&queue_lock);
		pthread_cond_signal(&arrival);
	}
}

static void run_server(void *unused)
{
	const unsigned int batch = server.batch ?: 1;
	const struct timespec period = { .tv_nsec =
						 (long)scale_timeout(REQUEST_PERIOD_NS * batch) };
	const int timer = MUST(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK));
	const int poller = MUST(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN };
	uint64_t expiries;
	pthread_t worker;

	(server.prepare ?: set_realtime_priority)(server.context);
	for (int i = 0; i < WORKERS; i++)
		assert_int_equal(pthread_create(&worker, NULL, run_worker, NULL), 0);
	MUST(epoll_ctl(poller, EPOLL_CTL_ADD, timer, &event));
	MUST(timerfd_settime(timer, 0, &(struct itimerspec){ period, period }, NULL));
	wait_at_barrier();
	for (;;)
		if (epoll_wait(poller, &event, 1, -1) > 0 &&
		    read(timer, &expiries, sizeof(expiries)) > 0)
			dispatch_requests(batch);
}

struct process *server_start(struct server description)
{
	struct process *process;

	server = description;
	process = workload_start(run_server, NULL);
	workload_step(process);
	workload_release(process);
	return process;
}
