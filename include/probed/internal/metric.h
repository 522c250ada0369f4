/* SPDX-License-Identifier: BSD-2-Clause */
/* Updates counters and histograms. <probed/bpf.h> documents the public macros. */
#ifndef PROBED_INTERNAL_METRIC_H
#define PROBED_INTERNAL_METRIC_H

#include <probed/internal/event.h>

#define PROBED_HISTOGRAM_ADD(...) probed_histogram_add(__VA_ARGS__, probed_series_words)

#define PROBED_LABELLED(function, metric, task, value, ...)                                    \
	({                                                                                     \
		const __u64 probed_words[] = { 0, __VA_ARGS__ };                               \
		_Static_assert(sizeof(probed_words) <= 8 + 8 * PROBED_LABEL_WORDS,             \
			       "too many labels");                                             \
		function(metric, task, value, probed_words + 1, sizeof(probed_words) / 8 - 1); \
	})

static __always_inline bool probed_metric_on(__u32 metric)
{
	return probed_settings.metrics[metric].rows != PROBED_ROWS_OFF;
}

static __always_inline __u64 probed_get_slower_than(__u32 metric)
{
	return probed_settings.metrics[metric].slower_than;
}

/* Returns whether `metric` is enabled. If its type is not `expected`, the program fails to load. */
static __always_inline bool probed_metric_check_type(__u32 metric, enum probed_rows expected)
{
	const __u32 rows = probed_settings.metrics[metric].rows;

	if (rows != expected && rows != PROBED_ROWS_OFF)
		((void (*)(void))PROBED_WRONG_ROWS)();
	return rows == expected;
}

/*
 * The add is atomic because programs can be interrupted, CPUs share shards, and the daemon resets
 * them.
 */
static __always_inline void probed_add_to_shard(__u32 shard_ref, __u64 amount)
{
	struct probed_counter_shard *const shard =
		probed_get_shard(&probed_counters, &probed_counters_segments, shard_ref);

	if (shard)
		__sync_fetch_and_add(&shard->value, amount);
}

static __always_inline void probed_counter_add(__u32 metric, const void *task, __u64 amount,
					       const __u64 *labels, int count)
{
	if (probed_metric_check_type(metric, PROBED_ROWS_COUNTERS))
		probed_add_to_shard(probed_series_find(metric, task, NULL, labels, count), amount);
}

static __always_inline void probed_subject_add(__u32 metric, const union probed_subject *subject,
					       __u64 amount, const __u64 *labels, int count)
{
	if (probed_metric_check_type(metric, PROBED_ROWS_COUNTERS))
		probed_add_to_shard(probed_series_find(metric, NULL, subject, labels, count),
				    amount);
}

static __always_inline struct probed_histogram_shard *probed_observe_in_shard(__u32 shard_ref,
									      __u64 ns)
{
	struct probed_histogram_shard *const shard =
		probed_get_shard(&probed_histograms, &probed_histograms_segments, shard_ref);

	if (!shard)
		return NULL;
	/*
	 * Update `sum` first. The daemon reads it last, so a counted sample always includes its
	 * duration.
	 */
	__sync_fetch_and_add(&shard->sum, ns);
	__sync_fetch_and_add(&shard->buckets[probed_scale_find_bucket(&probed_settings.scale, ns)],
			     1);
	return shard;
}

static __always_inline void probed_subject_observe(__u32 metric,
						   const union probed_subject *subject, __u64 ns,
						   const __u64 *labels, int count)
{
	if (probed_metric_check_type(metric, PROBED_ROWS_HISTOGRAMS))
		probed_observe_in_shard(probed_series_find(metric, NULL, subject, labels, count),
					ns);
}

/* Samples a histogram, and returns whether `ns` exceeds `slower_than`. */
static __always_inline bool probed_observe_and_test_slow(__u32 metric, __u32 shard_ref, __u64 ns)
{
	const volatile __u64 *const slower_than = &probed_settings.metrics[metric].slower_than;
	struct probed_histogram_shard *const shard = probed_observe_in_shard(shard_ref, ns);

	if (!shard || !*slower_than || ns <= *slower_than)
		return false;
	__sync_fetch_and_add(&shard->slow, 1);
	return true;
}

static __always_inline void probed_histogram_add(__u32 metric, const void *task, __u64 ns,
						 const __u64 *labels, int count, int series_words)
{
	const int words = count < series_words ? count : series_words;

	if (probed_metric_check_type(metric, PROBED_ROWS_HISTOGRAMS) &&
	    probed_observe_and_test_slow(metric,
					 probed_series_find(metric, task, NULL, labels, words), ns))
		probed_event_send(metric, task, ns, labels, count);
}

/* Returns when an operation that began at `start` becomes slow, or 0 if it is not slow yet. */
static __always_inline __u64 probed_get_passed_deadline(__u32 metric, __u64 start)
{
	const __u64 deadline = start + probed_settings.metrics[metric].slower_than;

	return start > PROBED_TIMER_SKIPPED && deadline < probed_shared.scan_time ? deadline : 0;
}

static __always_inline void probed_in_flight_add(__u32 metric, const void *task, __u64 start,
						 const __u64 *labels, int count)
{
	const __u64 deadline = probed_get_passed_deadline(metric, start);
	union probed_subject subject;
	struct probed_event *event;

	if (!deadline)
		return;
	probed_subject_of(&subject, task);
	/* The current CPU is the daemon's, not the operation's. */
	if (task && probed_settings.by & PROBED_BY_CPU)
		subject.cpu = probed_task_cpu(task);
	probed_subject_add(metric, &subject, 1, labels, count);
	if (deadline < probed_shared.previous_scan_time || !probed_event_acquire_token())
		return;
	event = probed_event_reserve(metric, task, probed_shared.scan_time - start, labels, count);
	if (event) {
		event->key.subject.cpu = subject.cpu;
		bpf_ringbuf_submit(event, 0);
	}
}

#endif
