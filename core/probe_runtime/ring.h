/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a probe's ring: events go to the store, and messages to the plugin. */
#ifndef PROBE_RUNTIME_RING_H
#define PROBE_RUNTIME_RING_H

#include "probe_runtime/probe.h"

int ring_open(struct probe *probe);

/* Consumes the remaining records of a probe whose programs have stopped. */
void ring_finish(struct probe *probe);

void ring_close(struct probe *probe);

#endif
