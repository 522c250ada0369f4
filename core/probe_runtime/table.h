/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's rows of one metric: draining them, sharding busy rows and retiring idle rows. */
#ifndef PROBE_RUNTIME_TABLE_H
#define PROBE_RUNTIME_TABLE_H

#include "model/store.h"

#include <probed/internal/layout.h>
#include <probed/plugin.h>

struct probe;
struct table;

/* Reserves the metric's parts of the probe's arrays, and describes them in `settings`. */
struct table *table_new(struct probe *probe, uint32_t metric, struct probed_settings *settings);

/*
 * Whether the table can grow or retire rows. If so, the programs send PROBED_RING_WAKEUP as it
 * fills.
 */
bool table_is_dynamic(const struct table *table);

/* Returns the size in bytes of the segments that table_prepare() allocates. */
uint64_t table_get_initial_segment_bytes(const struct table *table);

/* Call after the arrays are mapped and before any program runs. */
int table_prepare(struct table *table);

/* Moves the kernel's counts into the store. */
void table_drain(struct table *table, uint64_t now);

/* Call after table_drain(). A retired row's series stays in the store. */
void table_retire_idle(struct table *table, uint64_t now);

/*
 * Keeps free rows available to the kernel, by allocating more or by retiring idle ones. Returns
 * whether to call it again in TABLE_REPLENISH_PERIOD_NS. Needs CAP_BPF.
 */
bool table_replenish(struct table *table, uint64_t now);
#define TABLE_REPLENISH_PERIOD_NS (20 * PROBED_MS)

/* Call at each report. */
void table_end_interval(struct table *table);

void table_free(struct table *table); /* `table` may be NULL */

#endif
