/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A test appends these commands to a file, and the feed probe emits the samples that they describe.
 */
#ifndef SINKS_FEED_H
#define SINKS_FEED_H

#include <stdint.h>

enum feed_metric {
	FEED_CALLS,   /* a counter */
	FEED_DEPTH,   /* a gauge, in bytes */
	FEED_LATENCY, /* a histogram */
	FEED_HICCUP,  /* an event */
	FEED_STACKS,
};

struct feed_command {
	enum feed_metric metric;
	uint64_t value;
	uint64_t step;	 /* added to `value` after each sample */
	uint32_t times;	 /* samples per series; 0 means 1 */
	uint32_t series; /* if nonzero, the number of series; each appends its index to `who` */
	char who[400];	 /* value of the only label */
	uint64_t completed_at; /* completion time, set by the probe */
};

#endif
