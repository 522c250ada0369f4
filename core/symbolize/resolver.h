/* SPDX-License-Identifier: BSD-2-Clause */
/* The worker that converts raw stack records from the ring buffer into symbolized traces. */
#ifndef SYMBOLIZE_RESOLVER_H
#define SYMBOLIZE_RESOLVER_H

#include "symbolize/trace.h"

/*
 * `ring` is the descriptor of a BPF ring buffer. Each item passed to `deliver` is a struct trace.
 * Returns NULL and sets errno on failure.
 */
struct worker *resolver_start(struct event_base *loop, int ring,
			      void (*deliver)(struct work_item *item));

#endif
