/* SPDX-License-Identifier: BSD-2-Clause */
/* Estimates the kernel memory of probes without loading them, so that no privilege is needed. */
#ifndef PROBE_RUNTIME_ESTIMATE_H
#define PROBE_RUNTIME_ESTIMATE_H

#include "plugin/instance.h"

/*
 * Zero-initialize. The estimate excludes task storage, and maps that a plugin resizes in its `open`
 * hook.
 */
struct memory_estimate {
	uint64_t initial_bytes, max_bytes;
	bool has_stack_ring; /* all probes share one stack ring */
};

/* Adds the maps of `instance`, which must not be open. Reports errors through probed_fail(). */
int estimate_add_probe(struct memory_estimate *estimate, struct probed_instance *instance);

#endif
