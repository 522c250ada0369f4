/* SPDX-License-Identifier: BSD-2-Clause */
/* Tracks which plugin code each thread runs, so that a crash or a hang can be attributed. */
#ifndef PLUGIN_HOOK_H
#define PLUGIN_HOOK_H

#include <stdatomic.h>
#include <stdint.h>

struct hook_call {
	const char *instance, *plugin;
	const char *hook; /* NULL outside plugin code */
	uint64_t started_at;
};

/* One thread's current hook call, readable by other threads. Zero-initialize before use. */
struct hook_monitor {
	_Atomic(const char *) instance, plugin, hook;
	atomic_uint_least64_t started_at;
};

/* Publishes the calling thread's calls in `monitor` from now on. */
void hook_set_monitor(struct hook_monitor *monitor);

/* The fields are not read atomically together, so they may be inconsistent as a call ends. */
struct hook_call hook_read_monitor(const struct hook_monitor *monitor);

/* Returns the calling thread's current hook call. Async-signal-safe. */
struct hook_call hook_get_current(void);

/* These macros set the current hook call until the enclosing block ends, and may nest. */
#define IN_PLUGIN_CODE(instance_name, plugin_name, hook_name)                            \
	__attribute__((cleanup(hook_leave), unused)) const struct hook_call outer_call = \
		hook_enter(instance_name, plugin_name, hook_name)
#define IN_HOOK(self, hook_name) IN_PLUGIN_CODE((self)->name, (self)->plugin->name, hook_name)
/* Marks an SDK wait that has its own timeout, so that it is not reported as a plugin hang. */
#define OUTSIDE_HOOK IN_PLUGIN_CODE(NULL, NULL, NULL)

/* Calls `hook` of the instance's plugin, and evaluates to the hook's result. */
#define CALL_HOOK(self, hook, ...)                                     \
	({                                                             \
		IN_HOOK(self, #hook);                                  \
		(self)->plugin->hook(self __VA_OPT__(, ) __VA_ARGS__); \
	})

struct hook_call hook_enter(const char *instance, const char *plugin, const char *hook);
void hook_leave(const struct hook_call *outer_call);

#endif
