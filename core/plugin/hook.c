// SPDX-License-Identifier: BSD-2-Clause
#include "plugin/hook.h"

#include <probed/plugin.h>

static _Thread_local struct hook_call current_call;
static _Thread_local struct hook_monitor *thread_monitor;

static void set_current_call(struct hook_call call)
{
	current_call = call;
	if (!thread_monitor)
		return;
	atomic_store_explicit(&thread_monitor->instance, call.instance, memory_order_relaxed);
	atomic_store_explicit(&thread_monitor->plugin, call.plugin, memory_order_relaxed);
	atomic_store_explicit(&thread_monitor->started_at, call.started_at, memory_order_relaxed);
	atomic_store_explicit(&thread_monitor->hook, call.hook, memory_order_release);
}

void hook_set_monitor(struct hook_monitor *monitor)
{
	thread_monitor = monitor;
}

struct hook_call hook_read_monitor(const struct hook_monitor *monitor)
{
	const char *const hook = monitor->hook;

	return (struct hook_call){ monitor->instance, monitor->plugin, hook, monitor->started_at };
}

struct hook_call hook_get_current(void)
{
	return current_call;
}

struct hook_call hook_enter(const char *instance, const char *plugin, const char *hook)
{
	const struct hook_call outer_call = current_call;

	set_current_call((struct hook_call){ instance, plugin, hook, hook ? probed_now() : 0 });
	return outer_call;
}

void hook_leave(const struct hook_call *outer_call)
{
	set_current_call(*outer_call);
}
