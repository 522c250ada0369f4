/* SPDX-License-Identifier: BSD-2-Clause */
/* The body of one scrape, generated in chunks, because 10,000 histograms produce 120 MB of text. */
#ifndef PROMETHEUS_EXPOSITION_H
#define PROMETHEUS_EXPOSITION_H

#include "model.h"

struct exposition {
	const struct classic_edges *classic;
	const struct probed_record **records; /* sorted by metric family */
	struct probed_record *zero_records;
	size_t count;
	size_t next;
	struct probed_text family, labels, scratch;
};

/* `batch` and `classic` must outlive `exposition`. */
void exposition_init(struct exposition *exposition, const struct probed_batch *batch,
		     const struct classic_edges *classic);
void exposition_free(struct exposition *exposition);

/* Exposes 0 for each counter and histogram whose series id is above `last_series_id`. */
void exposition_zero_new_series(struct exposition *exposition, uint64_t last_series_id);

bool exposition_is_family_start(const struct exposition *exposition, size_t index);

struct exposition_format {
	const char *content_type;
	/* Appends at least one record to `text`, and advances exposition->next. */
	void (*append)(struct exposition *exposition, struct probed_text *text);
};

extern const struct exposition_format exposition_text, exposition_protobuf;

#endif
