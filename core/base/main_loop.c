// SPDX-License-Identifier: BSD-2-Clause
#include "base/main_loop.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "base/thread.h"

#include <errno.h>
#include <event2/event.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct offloaded_call {
	int (*function)(void *context);
	void *context;
	int result;
	atomic_bool is_done;
};

static struct {
	struct event_base *base; /* NULL while the loop cannot run */
	struct event *wake;
	int wake_fd; /* never closed, because any thread may write to wake_fd */
	void (*after_iteration)(void *context);
	void *context;
	bool is_cancelled;
} main_loop = { .wake_fd = -1 };

static void on_wake(evutil_socket_t fd, short what, void *context)
{
	eventfd_read(main_loop.wake_fd, &(eventfd_t){ 0 });
}

int main_loop_init(struct event_base *loop, void (*after_iteration)(void *context), void *context)
{
	main_loop.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (main_loop.wake_fd < 0)
		return -errno;
	main_loop.base = loop;
	main_loop.after_iteration = after_iteration;
	main_loop.context = context;
	main_loop.wake = check_allocation(
		event_new(loop, main_loop.wake_fd, EV_READ | EV_PERSIST, on_wake, NULL));
	return event_add(main_loop.wake, NULL) ? -errno : 0;
}

void main_loop_free(void)
{
	if (TAKE(main_loop.base, NULL))
		event_free(main_loop.wake);
}

void main_loop_iterate(void)
{
	UNPRIVILEGED;
	struct event_base *const base = TAKE(main_loop.base, NULL);

	event_base_loop(base, EVLOOP_ONCE);
	main_loop.after_iteration(main_loop.context);
	main_loop.base = base;
}

void main_loop_wake(void)
{
	eventfd_write(main_loop.wake_fd, 1);
}

static int call_privileged(const struct offloaded_call *call)
{
	PRIVILEGED;

	return call->function(call->context);
}

static void *run_worker(void *argument)
{
	struct offloaded_call *const call = argument;

	call->result = call_privileged(call);
	call->is_done = true;
	main_loop_wake();
	return NULL;
}

int main_loop_offload(int (*function)(void *context), void *context)
{
	struct offloaded_call call = { function, context };
	pthread_t thread;

	if (!main_loop.base || thread_start(&thread, "probed-worker", run_worker, &call))
		return call_privileged(&call);
	do
		main_loop_iterate();
	while (!call.is_done);
	pthread_join(thread, NULL);
	return call.result;
}

static void on_timeout(evutil_socket_t fd, short what, void *has_timed_out)
{
	*(bool *)has_timed_out = true;
}

void main_loop_wait_until(bool (*is_done)(const void *context), const void *context,
			  uint64_t timeout_ns)
{
	const struct timeval timeout = make_timeval(timeout_ns);
	bool has_timed_out = false;
	struct event *const timer =
		check_allocation(evtimer_new(main_loop.base, on_timeout, &has_timed_out));

	evtimer_add(timer, &timeout);
	while (!is_done(context) && !has_timed_out && !main_loop.is_cancelled)
		main_loop_iterate();
	event_free(timer);
}

void main_loop_cancel_waits(void)
{
	main_loop.is_cancelled = true;
}

bool main_loop_is_cancelled(void)
{
	return main_loop.is_cancelled;
}
