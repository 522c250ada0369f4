// SPDX-License-Identifier: BSD-2-Clause
#include "stack_limit.h"

#include <stdlib.h>
#include <string.h>

#define DAY_NS (24 * 3600 * PROBED_SECOND)
/* A quarter of a day's bytes may be written at once, as by a single `probed run`. */
#define BURST_NS (DAY_NS / 4)

/* Estimates of a row's size without its strings, and of the JSON syntax around each string. */
#define ROW_OVERHEAD 128
#define STRING_OVERHEAD 5

static uint64_t estimate_cost_ns(const struct stack_limit *limit,
				 const struct probed_series *series)
{
	uint64_t size = ROW_OVERHEAD;

	for (size_t i = 0; i < series->label_count; i++)
		size += strlen(series->labels[i].name) + strlen(series->labels[i].value) +
			2UL * STRING_OVERHEAD;
	for (size_t i = 0; i < series->frame_count; i++)
		size += strlen(series->frames[i].name) + STRING_OVERHEAD;
	return size * (DAY_NS / (limit->mib_per_day << 20));
}

static int compare_largest_first(const void *left, const void *right, void *context)
{
	const struct probed_batch *const batch = context;
	const uint64_t a = batch->records[*(const size_t *)left]->value;
	const uint64_t b = batch->records[*(const size_t *)right]->value;

	return (a < b) - (a > b);
}

bool *stack_limit_find_excess(const struct stack_limit *limit, const struct probed_batch *batch)
{
	bool *const is_excess = probed_allocate(batch->count, sizeof(*is_excess));
	size_t *const indexes = probed_allocate(batch->count, sizeof(*indexes));
	uint64_t debt_ns = probed_bucket_get_debt(&limit->bucket, probed_now());
	size_t stack_count = 0;

	for (size_t i = 0; limit->mib_per_day && i < batch->count; i++)
		if (batch->records[i]->series->type == PROBED_STACK)
			indexes[stack_count++] = i;
	qsort_r(indexes, stack_count, sizeof(*indexes), compare_largest_first, (void *)batch);
	for (size_t i = 0; i < stack_count; i++) {
		debt_ns += estimate_cost_ns(limit, batch->records[indexes[i]]->series);
		is_excess[indexes[i]] = debt_ns > BURST_NS;
	}
	free(indexes);
	return is_excess;
}

void stack_limit_consume(struct stack_limit *limit, const struct probed_record *record)
{
	if (limit->mib_per_day && record->series->type == PROBED_STACK)
		probed_bucket_consume(&limit->bucket, probed_now(),
				      estimate_cost_ns(limit, record->series));
}
