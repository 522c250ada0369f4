/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits the bytes of stack rows, by selecting the stacks with the largest values. */
#ifndef CSV_STACK_LIMIT_H
#define CSV_STACK_LIMIT_H

#include <probed/plugin.h>
#include <probed/rate_limit.h>

struct stack_limit {
	uint64_t mib_per_day; /* 0 for no limit */
	__u64 bucket;
};

/*
 * Returns an array, for the caller to free, that is true for each record of `batch` which is a
 * stack over the limit.
 */
bool *stack_limit_find_excess(const struct stack_limit *limit, const struct probed_batch *batch);

/* Counts `record` against the limit if it is a stack. Call it for each row that was written. */
void stack_limit_consume(struct stack_limit *limit, const struct probed_record *record);

#endif
