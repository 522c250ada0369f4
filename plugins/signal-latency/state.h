/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PLUGINS_SIGNAL_LATENCY_STATE_H
#define PLUGINS_SIGNAL_LATENCY_STATE_H

#include "signal-latency/signal-latency.h"

#include <probed/stacks.h>

struct signal_latency {
	bool handlers;
	const char *const *named_handlers;
	struct uprobes *uprobes; /* NULL without `handlers` */
	struct waiting_burst *bursts;
};

/* runtimes.c */

struct runtime;

/* Returns the runtime that `handler` belongs to, or NULL. */
const struct runtime *runtime_find(const struct probed_function *handler);
/* Both return "" if `runtime` is NULL or the value is unknown. */
const char *runtime_get_name(const struct runtime *runtime);
const char *runtime_get_purpose(const struct runtime *runtime, unsigned int signal);

/* bursts.c */

void bursts_report(struct probed_instance *self, const struct burst *burst);
void bursts_close(struct probed_instance *self);

/* dequeue_hook.c */

/*
 * Call in `open`. Loads only the cheapest program that covers signalfd and sigwait on this kernel.
 */
void dequeue_hook_select(struct probed_instance *self);

/* uprobes.c */

int uprobes_check(struct probed_instance *self);
int uprobes_open(struct probed_instance *self);
int uprobes_start(struct probed_instance *self);
void uprobes_add_handler(struct probed_instance *self, const struct unprobed_handler *handler);
const char *uprobes_get_name(const struct uprobes *uprobes, uint32_t handler);
void uprobes_close(struct uprobes *uprobes);

#endif
