/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PLUGIN_LOOP_H
#define PLUGIN_LOOP_H

#include <event2/event.h>

/* Returns NULL and sets errno if descriptors are exhausted, where libevent would call exit(). */
struct event_base *loop_new(void);

struct probed_instance;

/* Sets `instance` to INSTANCE_RUNNING, and resumes its suspended watches. */
void loop_start_watches(struct probed_instance *instance);

#endif
