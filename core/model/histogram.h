/* SPDX-License-Identifier: BSD-2-Clause */
/* Sparse, immutable, reference-counted histograms that threads can share. */
#ifndef MODEL_HISTOGRAM_H
#define MODEL_HISTOGRAM_H

#include <probed/internal/layout.h>
#include <probed/record.h>

/* A mutable histogram with a counter for every bucket, used for accumulation. */
struct dense_histogram {
	uint64_t count;
	uint64_t sum_ns;
	uint64_t skipped;
	uint64_t buckets[PROBED_BUCKETS];
};

/* empty_histogram is static: histogram_hold() and histogram_release() ignore it. */
extern const struct probed_histogram *const empty_histogram;

/* Returns the bucket lookup tables that BPF programs and probed_bucket_index() use. */
const struct probed_scale *histogram_get_scale(void);

/* Each of these three functions returns a new reference. */
const struct probed_histogram *histogram_compress(const struct dense_histogram *dense);
const struct probed_histogram *histogram_merge(const struct probed_histogram *a,
					       const struct probed_histogram *b);
const struct probed_histogram *histogram_hold(const struct probed_histogram *histogram);

/* `histogram` may be NULL, here and in histogram_hold(). */
void histogram_release(const struct probed_histogram *histogram);

#endif
