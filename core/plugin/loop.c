// SPDX-License-Identifier: BSD-2-Clause
/* Event loops, and the descriptor watches and timers that plugins register with them. */
#include "plugin/loop.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "plugin/instance.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

/*
 * libevent needs an epoll fd, a timerfd and a signal pipe. The rest is a margin for other threads.
 */
#define DESCRIPTORS_NEEDED 8

struct probed_watch {
	struct probed_instance *instance;
	struct event *event;
	probed_callback *callback;
	void *context;
	struct timeval period; /* zero for a descriptor watch */
	bool is_suspended;
	struct probed_watch *prev, *next;
};

static bool has_free_descriptors(void)
{
	int spares[DESCRIPTORS_NEEDED], count = 0;

	while (count < DESCRIPTORS_NEEDED && (spares[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	for (int i = 0; i < count; i++)
		close(spares[i]);
	return count == DESCRIPTORS_NEEDED;
}

struct event_base *loop_new(void)
{
	struct event_config *config;
	struct event_base *loop;

	if (!has_free_descriptors())
		return NULL;
	config = check_allocation(event_config_new());
	/* With cached time, a timer added after a slow reload would expire too early. */
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER |
					      EVENT_BASE_FLAG_NO_CACHE_TIME |
					      EVENT_BASE_FLAG_IGNORE_ENV);
	loop = event_base_new_with_config(config);
	event_config_free(config);
	return loop;
}

static void run_callback(const struct probed_watch *watch)
{
	IN_HOOK(watch->instance, "watch");

	watch->callback(watch->instance, watch->context);
}

static void on_watch(evutil_socket_t fd, short what, void *context)
{
	struct probed_watch *const watch = context;

	if (watch->instance->lifecycle != INSTANCE_RUNNING) {
		watch->is_suspended = true;
		event_del(watch->event);
	} else if (watch->instance->probe) {
		PRIVILEGED;

		run_callback(watch);
	} else {
		run_callback(watch);
	}
}

static int enable_watch(struct probed_watch *watch)
{
	return event_add(watch->event, timerisset(&watch->period) ? &watch->period : NULL);
}

void loop_start_watches(struct probed_instance *instance)
{
	struct probed_watch *watch;

	instance->lifecycle = INSTANCE_RUNNING;
	DL_FOREACH(instance->watches, watch)
		if (TAKE(watch->is_suspended, false) && enable_watch(watch))
			probed_log(instance, PROBED_ERROR, "cannot watch a descriptor: %s",
				   strerror(errno));
}

static struct probed_watch *add_watch(struct probed_watch prototype, int fd, short what)
{
	struct probed_watch *const watch = allocate(1, sizeof(*watch));

	*watch = prototype;
	watch->event = check_allocation(
		event_new(watch->instance->loop, fd, what | EV_PERSIST, on_watch, watch));
	DL_APPEND(watch->instance->watches, watch);
	if (!enable_watch(watch))
		return watch;
	probed_cancel(watch);
	return NULL;
}

struct probed_watch *probed_watch(struct probed_instance *self, int fd,
				  enum probed_readiness readiness, probed_callback *callback,
				  void *context)
{
	const short what = (readiness & PROBED_READABLE ? EV_READ : 0) |
			   (readiness & PROBED_WRITABLE ? EV_WRITE : 0);

	return add_watch((struct probed_watch){ self, NULL, callback, context }, fd, what);
}

struct probed_watch *probed_every(struct probed_instance *self, uint64_t period_ns,
				  probed_callback *callback, void *context)
{
	const struct timeval period = make_timeval(period_ns < PROBED_US ? PROBED_US : period_ns);

	return add_watch((struct probed_watch){ self, NULL, callback, context, period }, -1, 0);
}

void probed_cancel(struct probed_watch *watch)
{
	if (!watch)
		return;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the watch is in the list. */
	DL_DELETE(watch->instance->watches, watch);
	event_free(watch->event);
	free(watch);
}
