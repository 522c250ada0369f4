/* SPDX-License-Identifier: BSD-2-Clause */
/* A plugin instance: a plugin, its option values and its state. Hooks receive it as `self`. */
#ifndef PLUGIN_INSTANCE_H
#define PLUGIN_INSTANCE_H

#include "options/common.h"
#include "options/values.h"
#include "plugin/hook.h"
#include "plugin/module.h"

#include <stdatomic.h>

struct event_base;

enum instance_state {
	INSTANCE_CLOSED,
	INSTANCE_OPEN,	  /* watches are suspended; `close` must be called */
	INSTANCE_RUNNING, /* watch callbacks run */
	INSTANCE_STOPPED, /* watch callbacks no longer run */
};

struct probed_instance {
	char *name;
	char *location; /* "FILE:LINE" in the config; NULL for the default sink */
	struct module *module;
	const struct probed_plugin *plugin;
	struct common_options common;
	struct values common_values, plugin_values;
	void *state;
	_Atomic enum instance_state lifecycle; /* written only by the main thread */

	/* The remaining fields are owned by the thread that runs the hooks. */
	struct event_base *loop;
	struct probed_watch *watches;
	struct probed_text failure;    /* unreported message from probed_fail() */
	struct probe *probe;	       /* set while a probe is open */
	atomic_uint_least64_t dropped; /* read and reset by the main thread */

	/* Sinks only. Both are constant after the `open` hook. */
	struct snapshot_channel *snapshots;
	bool uses_network; /* it has a TCP or UDP peer or listener */
};

struct probed_instance *instance_new(const char *name, const char *location);

/* Compares name, module and option values. A reload keeps an instance that is unchanged. */
bool instance_is_equal(const struct probed_instance *a, const struct probed_instance *b);

/* Runs the `open` hook. The instance's watches are registered with `loop`. */
int instance_open(struct probed_instance *instance, struct event_base *loop);

/* Runs the `close` hook if the instance is open, and cancels the remaining watches. */
void instance_close(struct probed_instance *instance);

/* Returns the message from probed_fail(), or else strerror(-error). The caller frees the string. */
char *instance_take_failure(struct probed_instance *instance, int error);

/* Adds the failure message to `errors`, prefixed with the instance's location and name. */
void instance_report_failure(struct probed_instance *instance, int error,
			     struct error_list *errors);

/* Closes and frees `instance`, which may be NULL. */
void instance_free(struct probed_instance *instance);

#endif
