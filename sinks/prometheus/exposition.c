// SPDX-License-Identifier: BSD-2-Clause
#include "exposition.h"

#include <stdlib.h>

static int compare_records(const void *left, const void *right)
{
	const struct probed_series *const a = (*(const struct probed_record *const *)left)->series;
	const struct probed_series *const b = (*(const struct probed_record *const *)right)->series;

	return family_compare(a, b) ?: (a->id > b->id) - (a->id < b->id);
}

void exposition_init(struct exposition *exposition, const struct probed_batch *batch,
		     const struct classic_edges *classic)
{
	const size_t size = sizeof(const struct probed_record *);

	*exposition = (struct exposition){
		.classic = classic,
		.records = probed_allocate(batch->count, size),
		.count = batch->count,
	};
	for (size_t i = 0; i < batch->count; i++)
		exposition->records[i] = batch->records[i];
	qsort(exposition->records, batch->count, size, compare_records);
}

void exposition_zero_new_series(struct exposition *exposition, uint64_t last_series_id)
{
	static const struct probed_histogram empty;
	struct probed_record *zero = probed_allocate(exposition->count, sizeof(*zero));

	exposition->zero_records = zero;
	for (size_t i = 0; i < exposition->count; i++) {
		const struct probed_series *const series = exposition->records[i]->series;

		if (series->id <= last_series_id || series->type == PROBED_GAUGE)
			continue;
		*zero = (struct probed_record){
			.series = series,
			.total_histogram = series->type == PROBED_HISTOGRAM ? &empty : NULL,
		};
		exposition->records[i] = zero++;
	}
}

void exposition_free(struct exposition *exposition)
{
	free(exposition->zero_records);
	free(exposition->records);
	probed_text_free(&exposition->family);
	probed_text_free(&exposition->labels);
	probed_text_free(&exposition->scratch);
}

bool exposition_is_family_start(const struct exposition *exposition, size_t index)
{
	return !index || family_compare(exposition->records[index - 1]->series,
					exposition->records[index]->series);
}
