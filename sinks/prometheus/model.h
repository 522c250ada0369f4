/* SPDX-License-Identifier: BSD-2-Clause */
/* Maps series to the Prometheus data model, independently of the exposition format. */
#ifndef PROMETHEUS_MODEL_H
#define PROMETHEUS_MODEL_H

#include <probed/plugin.h>

/*
 * The upper bounds of classic buckets. The bounds are identical on every host, so that histograms
 * can be aggregated.
 */
struct classic_edges {
	size_t count;
	struct classic_edge {
		uint32_t index;
		double seconds;
		char formatted[32]; /* `seconds` as a quoted string */
		size_t length;
	} edges[PROBED_BUCKETS - 1];
};

/* `per_doubling` must divide PROBED_BUCKETS_PER_DOUBLING. */
void classic_edges_init(struct classic_edges *classic, unsigned int per_doubling);

/* Stores in `counts` the cumulative sample count at each edge. */
void classic_compute_counts(const struct classic_edges *classic,
			    const struct probed_histogram *histogram, uint64_t *counts);

/* Returns 0 if `a` and `b` belong to the same metric family. */
int family_compare(const struct probed_series *a, const struct probed_series *b);

bool sample_is_duration(const struct probed_series *series);

/*
 * These functions append to `text`. Label values have unprintable characters escaped, except line
 * feeds; distinct values remain distinct.
 */
void format_family_name(struct probed_text *text, const struct probed_series *series);
void format_label_name(struct probed_text *text, const char *name);
void format_label_value(struct probed_text *text, const char *value);

#endif
