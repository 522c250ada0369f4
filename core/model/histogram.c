// SPDX-License-Identifier: BSD-2-Clause
#include "model/histogram.h"

#include "base/memory.h"

#include <math.h>
#include <probed/plugin.h>
#include <stdatomic.h>
#include <sys/param.h>

#define LAST_BUCKET (PROBED_BUCKETS - 1)

_Static_assert(LAST_BUCKET == PROBED_SCALE_LAST, "the kernel and the records must agree");

struct histogram {
	struct probed_histogram public;
	atomic_uint references;
	struct probed_bucket buckets[];
};

static const struct probed_histogram empty;
const struct probed_histogram *const empty_histogram = &empty;

static struct probed_scale scale;
static uint64_t midpoints[PROBED_BUCKETS];

static long double compute_exact_edge(long double index)
{
	return PROBED_SECOND * exp2l((index + PROBED_BUCKET_NATIVE) / PROBED_BUCKETS_PER_DOUBLING);
}

/* Durations are integer nanoseconds, so rounding an edge down changes no sample's bucket. */
__attribute__((constructor)) static void compute_scale(void)
{
	for (int i = 0; i <= LAST_BUCKET; i++) {
		scale.edges[i] = i < LAST_BUCKET ? (uint64_t)compute_exact_edge(i) : INT64_MAX;
		midpoints[i] = llroundl(compute_exact_edge(i - 0.5L));
	}
	for (int level = 0; level < PROBED_SCALE_LEVELS; level++) {
		uint16_t bucket = 0;

		for (uint64_t step = 0; step < PROBED_SCALE_STEPS; step++) {
			while (scale.edges[bucket] < step << PROBED_SCALE_SHIFT(level))
				bucket++;
			scale.first[level][step] = bucket;
		}
	}
}

const struct probed_scale *histogram_get_scale(void)
{
	return &scale;
}

uint64_t probed_bucket_edge(uint32_t index)
{
	return scale.edges[MIN(index, LAST_BUCKET)];
}

uint32_t probed_bucket_index(uint64_t ns)
{
	return probed_scale_find_bucket(&scale, ns);
}

uint64_t probed_bucket_middle(uint32_t index)
{
	return midpoints[MIN(index, LAST_BUCKET)];
}

/* Estimates the overflow bucket's sum: `sum_ns` minus the other samples, valued by `estimate`. */
static uint64_t estimate_overflow_sum(const struct probed_histogram *histogram,
				      uint64_t (*estimate)(uint32_t index))
{
	uint64_t rest = histogram->sum_ns;

	for (size_t i = 0; i + 1 < histogram->bucket_count; i++)
		rest -= MIN(rest,
			    histogram->buckets[i].count * estimate(histogram->buckets[i].index));
	return rest;
}

static uint64_t get_lower_bound(uint32_t index)
{
	return index ? scale.edges[index - 1] + 1 : 0;
}

uint64_t probed_histogram_percentile(const struct probed_histogram *histogram, double percent)
{
	/* Subtract an epsilon, so that rounding cannot move 99.9% of 1,000 to rank 1,000. */
	const uint64_t rank = (uint64_t)ceill(histogram->count * (percent / 100.0L) * (1 - 1e-15L));
	const struct probed_bucket *bucket = histogram->buckets;

	if (!histogram->bucket_count)
		return 0;
	for (uint64_t cumulative_count = bucket->count;
	     cumulative_count < MIN(rank, histogram->count); cumulative_count += bucket->count)
		bucket++;
	if (bucket->index < LAST_BUCKET)
		return midpoints[bucket->index];
	return MAX(get_lower_bound(LAST_BUCKET),
		   estimate_overflow_sum(histogram, probed_bucket_middle) / bucket->count);
}

bool probed_histogram_has_percentiles(const struct probed_histogram *histogram)
{
	return histogram->skipped <= histogram->count / 100;
}

uint64_t probed_histogram_max(const struct probed_histogram *histogram)
{
	const struct probed_bucket *top;
	uint64_t rest;

	if (!histogram->bucket_count)
		return 0;
	top = &histogram->buckets[histogram->bucket_count - 1];
	if (top->index < LAST_BUCKET)
		return scale.edges[top->index];
	rest = estimate_overflow_sum(histogram, get_lower_bound);
	return MAX(get_lower_bound(LAST_BUCKET),
		   rest - MIN(rest, (top->count - 1) * get_lower_bound(LAST_BUCKET)));
}

static const struct probed_histogram *histogram_new(const struct probed_bucket *buckets,
						    size_t bucket_count, uint64_t count,
						    uint64_t sum_ns, uint64_t skipped)
{
	struct histogram *const histogram =
		check_allocation(malloc(sizeof(*histogram) + bucket_count * sizeof(*buckets)));

	for (size_t i = 0; i < bucket_count; i++)
		histogram->buckets[i] = buckets[i];
	histogram->public = (struct probed_histogram){ count, sum_ns, bucket_count,
						       histogram->buckets, skipped };
	atomic_init(&histogram->references, 1);
	return &histogram->public;
}

const struct probed_histogram *histogram_compress(const struct dense_histogram *dense)
{
	struct probed_bucket buckets[PROBED_BUCKETS];
	size_t bucket_count = 0;

	for (uint32_t i = 0; i < PROBED_BUCKETS; i++)
		if (dense->buckets[i])
			buckets[bucket_count++] = (struct probed_bucket){ i, dense->buckets[i] };
	return histogram_new(buckets, bucket_count, dense->count, dense->sum_ns, dense->skipped);
}

const struct probed_histogram *histogram_merge(const struct probed_histogram *a,
					       const struct probed_histogram *b)
{
	struct probed_bucket buckets[PROBED_BUCKETS];
	size_t i = 0, j = 0, bucket_count = 0;

	if (a == &empty || b == &empty)
		return histogram_hold(a == &empty ? b : a);
	while (i < a->bucket_count || j < b->bucket_count) {
		const uint32_t in_a = i < a->bucket_count ? a->buckets[i].index : UINT32_MAX;
		const uint32_t in_b = j < b->bucket_count ? b->buckets[j].index : UINT32_MAX;
		struct probed_bucket *const bucket = &buckets[bucket_count++];

		bucket->index = MIN(in_a, in_b);
		bucket->count = (in_a <= in_b ? a->buckets[i++].count : 0) +
				(in_b <= in_a ? b->buckets[j++].count : 0);
	}
	return histogram_new(buckets, bucket_count, a->count + b->count, a->sum_ns + b->sum_ns,
			     a->skipped + b->skipped);
}

const struct probed_histogram *histogram_hold(const struct probed_histogram *histogram)
{
	if (histogram && histogram != &empty)
		container_of(histogram, struct histogram, public)->references++;
	return histogram;
}

void histogram_release(const struct probed_histogram *histogram)
{
	if (histogram && histogram != &empty &&
	    !--container_of(histogram, struct histogram, public)->references)
		free(container_of(histogram, struct histogram, public));
}

size_t probed_histogram_summarize(const struct probed_histogram *histogram,
				  struct probed_statistic *statistics)
{
	static const struct probed_statistic percentiles[] = { { "p50_ns", 50 },
							       { "p90_ns", 90 },
							       { "p99_ns", 99 } };
	size_t count = 0;

	statistics[count++] = (struct probed_statistic){ "count", histogram->count };
	statistics[count++] = (struct probed_statistic){ "sum_ns", histogram->sum_ns };
	for (size_t i = 0;
	     probed_histogram_has_percentiles(histogram) && i < ARRAY_SIZE(percentiles); i++)
		statistics[count++] = (struct probed_statistic){
			percentiles[i].name,
			probed_histogram_percentile(histogram, (double)percentiles[i].value)
		};
	statistics[count++] =
		(struct probed_statistic){ "max_ns", probed_histogram_max(histogram) };
	return count;
}
