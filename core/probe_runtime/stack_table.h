/* SPDX-License-Identifier: BSD-2-Clause */
/* The largest stacks of one metric in the current interval, in bounded memory. Main thread only. */
#ifndef PROBE_RUNTIME_STACK_TABLE_H
#define PROBE_RUNTIME_STACK_TABLE_H

#include "model/store.h"

#include <probed/heavy_hitters.h>

struct probe;

/* Zero-initialize this struct before use. */
struct stack_table {
	struct stack_entry *entries;
	struct probed_heavy_hitters heavy_hitters;
	struct probed_text key, filter;
};

/* Returns the series that receives the value of `evicted`. */
typedef struct series_accumulator *overflow_lookup(struct probe *probe, uint32_t metric,
						   struct probed_series evicted);

/* Adds `value` to a stack of `metric`. If the table is full, evicts its smallest stack. */
void stack_table_add(struct probe *probe, uint32_t metric, struct probed_series stack,
		     uint64_t value, overflow_lookup *get_overflow);

/* Moves all stacks to `store`, for the interval's report, and frees the table's memory. */
void stack_table_flush(struct stack_table *table, struct store *store);

void stack_table_free(struct stack_table *table);

#endif
