// SPDX-License-Identifier: BSD-2-Clause
#include "model/histogram.h"
#include "unit.h"

#include <math.h>
#include <probed/plugin.h>
#include <stdlib.h>

#define SAMPLES 1000
#define LAST (PROBED_BUCKETS - 1)

/* Computes the bucket as Prometheus defines it: the logarithm of the seconds, rounded up. */
static uint32_t compute_reference_bucket(uint64_t ns)
{
	const long double native = ceill(log2l(ns / 1e9L) * PROBED_BUCKETS_PER_DOUBLING);

	return ns ? (uint32_t)fminl(fmaxl(native - PROBED_BUCKET_NATIVE, 0), LAST) : 0;
}

static const struct probed_histogram *build_histogram(const uint64_t *samples, size_t count)
{
	struct dense_histogram dense = { .count = count };

	for (size_t i = 0; i < count; i++) {
		dense.buckets[probed_bucket_index(samples[i])]++;
		dense.sum_ns += samples[i];
	}
	return histogram_compress(&dense);
}

static void test_bucket_upper_edges_are_inclusive(void **state)
{
	for (uint32_t i = 0; i < LAST; i++) {
		const uint64_t edge = probed_bucket_edge(i);

		assert_int_equal(probed_bucket_index(edge), i);
		assert_int_equal(probed_bucket_index(edge + 1), i + 1);
		assert_int_equal(compute_reference_bucket(edge), i);
		assert_int_equal(compute_reference_bucket(edge + 1), i + 1);
	}
	assert_int_equal(probed_bucket_edge(0), 59);
	assert_int_equal(probed_bucket_edge(-PROBED_BUCKET_NATIVE), PROBED_SECOND);
	assert_int_equal(probed_bucket_edge(LAST - 1), 256 * PROBED_SECOND);
}

static void test_bucket_index_matches_floating_point(void **state)
{
	uint64_t seed = 1;

	for (uint64_t ns = 0; ns < 20000; ns++)
		assert_int_equal(probed_bucket_index(ns), compute_reference_bucket(ns));
	for (int i = 0; i < 500000; i++) {
		const uint64_t ns = get_random_magnitude(&seed, 64);

		assert_int_equal(probed_bucket_index(ns), compute_reference_bucket(ns));
	}
}

static int compare_samples(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void test_percentiles_are_within_documented_error(void **state)
{
	uint64_t seed = 2, samples[SAMPLES];

	for (int round = 0; round < 200; round++) {
		const struct probed_histogram *histogram;

		for (size_t i = 0; i < SAMPLES; i++)
			samples[i] = 1000 + get_random_magnitude(&seed, 8 + round % 30);
		qsort(samples, SAMPLES, sizeof(*samples), compare_samples);
		histogram = build_histogram(samples, SAMPLES);
		for (int rank = 1; rank <= SAMPLES; rank++) {
			const double expected = (double)samples[rank - 1];
			const double estimate = (double)probed_histogram_percentile(
				histogram, rank * 100.0 / SAMPLES);

			assert_true(fabs(estimate - expected) <= 0.045 * expected);
		}
		assert_in_range(probed_histogram_max(histogram), samples[SAMPLES - 1],
				samples[SAMPLES - 1] * 1091 / 1000);
		histogram_release(histogram);
	}
}

static void test_sum_equals_histogram_of_all_samples(void **state)
{
	uint64_t seed = 3, samples[SAMPLES];

	for (size_t split = 0; split <= SAMPLES; split += 5) {
		for (size_t i = 0; i < SAMPLES; i++)
			samples[i] = get_random_magnitude(&seed, 44);

		const struct probed_histogram *const a = build_histogram(samples, split);
		const struct probed_histogram *const b =
			build_histogram(samples + split, SAMPLES - split);
		const struct probed_histogram *const sum = histogram_merge(a, b);
		const struct probed_histogram *const combined = build_histogram(samples, SAMPLES);

		assert_int_equal(sum->count, SAMPLES);
		assert_int_equal(sum->sum_ns, combined->sum_ns);
		assert_int_equal(sum->bucket_count, combined->bucket_count);
		for (size_t i = 0; i < sum->bucket_count; i++) {
			assert_int_equal(sum->buckets[i].index, combined->buckets[i].index);
			assert_int_equal(sum->buckets[i].count, combined->buckets[i].count);
		}
		histogram_release(a);
		histogram_release(b);
		histogram_release(sum);
		histogram_release(combined);
	}
}

static void test_overflow_bucket_is_estimated_from_sum(void **state)
{
	const uint64_t hour = 3600 * PROBED_SECOND;
	const struct probed_histogram *const histogram =
		build_histogram((uint64_t[]){ 1000, hour }, 2);

	assert_in_range(probed_histogram_max(histogram), hour, hour + 100);
	assert_in_range(probed_histogram_percentile(histogram, 99), hour - 100, hour + 100);
	assert_int_equal(probed_histogram_percentile(empty_histogram, 50), 0);
	assert_int_equal(probed_histogram_max(empty_histogram), 0);
	histogram_release(histogram);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_bucket_upper_edges_are_inclusive),
		cmocka_unit_test(test_bucket_index_matches_floating_point),
		cmocka_unit_test(test_percentiles_are_within_documented_error),
		cmocka_unit_test(test_sum_equals_histogram_of_all_samples),
		cmocka_unit_test(test_overflow_bucket_is_estimated_from_sum),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
