/* SPDX-License-Identifier: BSD-2-Clause */
/* The series that a probe updates from user space, with probed_emit() and probed_lose(). */
#ifndef PROBE_RUNTIME_EMIT_H
#define PROBE_RUNTIME_EMIT_H

#include "model/store.h"

struct probe;

/*
 * References that keep series from expiring, and count them against `max_series`. Zero-initialize.
 */
struct series_ref_set {
	struct series_ref *entries;
};

void series_ref_set_record(struct series_ref_set *refs, struct series_accumulator *accumulator,
			   uint64_t value);
void series_ref_set_free(struct series_ref_set *refs);

/* Releases the idle series of transient metrics. Call once per interval, before the report. */
void emit_retire_idle(struct probe *probe);

#endif
