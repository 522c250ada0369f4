/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A probe's CPU and memory overhead. Program run time is available only while BPF statistics are
 * enabled.
 */
#ifndef PROBE_RUNTIME_OVERHEAD_H
#define PROBE_RUNTIME_OVERHEAD_H

#include "probe_runtime/emit.h"

struct program_usage {
	uint64_t runs, ns;
};

/* Zero-initialize this struct before use. */
struct overhead {
	/* The last sample covers `window_ns`, which is 0 before the first sample. */
	struct program_usage sample;
	uint64_t window_ns;
	uint64_t memory;

	struct program_usage before;
	uint64_t window_start, accounted_until;
	struct series_ref_set series;
};

/*
 * BPF statistics must stay enabled between the two calls. Ending a sample that was not begun is a
 * no-op.
 */
void overhead_begin_sample(struct probe *probe);
void overhead_end_sample(struct probe *probe);

void overhead_measure_memory(struct probe *probe);

#endif
