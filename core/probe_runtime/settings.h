/* SPDX-License-Identifier: BSD-2-Clause */
/* Applies an instance's common options to its opened BPF object, and sizes the SDK's maps. */
#ifndef PROBE_RUNTIME_SETTINGS_H
#define PROBE_RUNTIME_SETTINGS_H

#include "probe_runtime/probe.h"

/*
 * Also creates the probe's tables. `predecessor` is the probe that `probe` will replace, or NULL.
 */
int settings_apply(struct probe *probe, const struct probe *predecessor);

/* Only creates the tables and sizes the maps, which needs no privilege. */
int settings_size_maps(struct probe *probe);

/*
 * Whether the instance's programs write to the ring buffer, and whether they record cgroup paths.
 */
bool settings_needs_ring(const struct probed_instance *instance);
bool settings_needs_cgroups(const struct probed_instance *instance);

#endif
