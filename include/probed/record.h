/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The records that probes produce and sinks consume. All these structs are immutable and owned by
 * the core.
 */
#ifndef PROBED_RECORD_H
#define PROBED_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROBED_API __attribute__((visibility("default")))
#define PROBED_PRINTF(string, first) __attribute__((format(printf, string, first)))

enum probed_type {
	PROBED_COUNTER,
	PROBED_GAUGE,
	PROBED_HISTOGRAM,
	PROBED_EVENT,
	PROBED_STACK,
};

/* A mask of the types whose cardinality is low enough for a time series database. */
#define PROBED_METRIC_TYPES (1 << PROBED_COUNTER | 1 << PROBED_GAUGE | 1 << PROBED_HISTOGRAM)

/* The type names used in configs and outputs, indexed by enum probed_type; NULL-terminated. */
PROBED_API extern const char *const probed_type_names[];

/* `value` is valid, non-empty UTF-8, but is untrusted: any local user may control its contents. */
struct probed_label {
	const char *name;
	const char *value;
};

enum probed_frame_kind {
	PROBED_FRAME_USER,
	PROBED_FRAME_KERNEL,
	PROBED_FRAME_JIT,
	PROBED_FRAME_MARK,   /* a marker such as "[truncated]" */
	PROBED_FRAME_SCRIPT, /* an interpreted function; `file` is its source file */
};

struct probed_frame {
	const char *name;
	const char *file; /* the binary, or "" */
	enum probed_frame_kind kind;
};

/* The identity of a record: its metric, labels and frames. */
struct probed_series {
	uint64_t id; /* never reused, so a sink may use the ID as a cache key */
	enum probed_type type;
	const char *probe; /* the instance's name */
	const char *name;
	const char *help;
	const char *unit; /* "ns", "bytes", or "" for a plain count */
	size_t label_count;
	const struct probed_label *labels;
	size_t frame_count;
	const struct probed_frame *frames; /* root first */
	/*
	 * For a stack, a string that is equal for probes with equal task filters; "" for other
	 * types.
	 */
	const char *filter;
	bool is_private; /* from PROBED_METRIC_PRIVATE */
};

/*
 * Bucket 0 counts durations below 60 ns, and the last bucket counts durations above 256 s. Between
 * these are 8 buckets per doubling: the inclusive upper bound of bucket i is 2^((i +
 * PROBED_BUCKET_NATIVE) / 8) seconds, which matches bucket i + PROBED_BUCKET_NATIVE of a Prometheus
 * native histogram with schema 3.
 */
#define PROBED_BUCKETS 258
#define PROBED_BUCKETS_PER_DOUBLING 8
#define PROBED_BUCKET_NATIVE (-192)

struct probed_bucket {
	uint32_t index;
	uint64_t count;
};

struct probed_histogram {
	uint64_t count;
	uint64_t sum_ns;
	size_t bucket_count;
	const struct probed_bucket *buckets; /* non-empty buckets, by ascending index */
	uint64_t skipped; /* program runs that the kernel skipped; each may be a lost sample */
};

/* Returns the inclusive upper bound of bucket `index`, or INT64_MAX for the last bucket. */
PROBED_API uint64_t probed_bucket_edge(uint32_t index);

/* Returns the index of the bucket that contains `ns`. */
PROBED_API uint32_t probed_bucket_index(uint64_t ns);

/*
 * Returns the representative duration of bucket `index`, within 4.5% of every duration in the
 * bucket.
 */
PROBED_API uint64_t probed_bucket_middle(uint32_t index);

/* Returns the duration that `percent` of the samples do not exceed, or 0 for an empty histogram. */
PROBED_API uint64_t probed_histogram_percentile(const struct probed_histogram *histogram,
						double percent);

/* Returns false if `skipped` exceeds 1% of `count`. Sinks must then omit percentiles. */
PROBED_API bool probed_histogram_has_percentiles(const struct probed_histogram *histogram);

/*
 * Returns the upper bound of the highest non-empty bucket. Above 256 s, returns the largest
 * duration consistent with `sum_ns`.
 */
PROBED_API uint64_t probed_histogram_max(const struct probed_histogram *histogram);

/* One figure of a histogram's summary, such as "p99_ns". */
struct probed_statistic {
	const char *name;
	uint64_t value;
};

#define PROBED_MAX_STATISTICS 6

/* Stores the count, the sum, any percentiles and the maximum. Returns the number of entries. */
PROBED_API size_t probed_histogram_summarize(const struct probed_histogram *histogram,
					     struct probed_statistic *statistics);

struct probed_record {
	const struct probed_series *series;
	uint64_t time_ns;     /* Unix time of the interval's end or of the event */
	uint64_t interval_ns; /* 0 for an event */
	uint64_t value;	      /* the interval's delta, or a gauge's or event's value */
	uint64_t total;	      /* cumulative; equal to `value` for a gauge or event */
	/* Set for histograms only; `value` and `total` then hold sample counts. */
	const struct probed_histogram *histogram;
	const struct probed_histogram *total_histogram;
};

/*
 * Either one interval's records, grouped by metric name and then by probe, or events in order of
 * arrival. An interval's batch is delivered even when empty.
 */
struct probed_batch {
	uint64_t time_ns;
	uint64_t interval_ns; /* 0 for events */
	size_t count;
	const struct probed_record *const *records;
};

/*
 * A batch is valid during the `write` hook. To use the batch later, take a reference and release
 * the reference when done.
 */
PROBED_API const struct probed_batch *probed_batch_hold(const struct probed_batch *batch);
PROBED_API void probed_batch_release(const struct probed_batch *batch); /* `batch` may be NULL. */

#endif
