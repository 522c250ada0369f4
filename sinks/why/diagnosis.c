// SPDX-License-Identifier: BSD-2-Clause
/* The rules that make a cause a finding. docs/why.md states them for users. */
#include "diagnosis.h"

const char *const cause_names[CAUSES] = {
	[DISK] = "disk",
	[LOCK] = "lock",
	[CONTENTION] = "cpu_contention",
	[QUOTA] = "cpu_quota",
	[FAULTS] = "page_faults",
	[SIGNALS] = "signals",
	[SOFTIRQ] = "softirq",
	[CPU] = "cpu",
	[OTHER_WAIT] = "other_wait",
};

/* What no healthy program is free of must be larger before it counts. */
static const struct bar {
	uint64_t slow_ns;   /* the least part of a slow burst that counts */
	uint64_t steady_ns; /* the same, for a cause that is there throughout */
	double wall;	    /* the least share of the interval that they must add up to */
	double bursts;	    /* the least share of the bursts; fewer do not move the tail */
} bars[CAUSES] = {
	[DISK] = { 100 * PROBED_US, 0, 0.001, 0.001 },
	[FAULTS] = { 100 * PROBED_US, 0, 0.001, 0.001 },
	[SIGNALS] = { 100 * PROBED_US, 0, 0.005, 0.002 },
	[LOCK] = { 500 * PROBED_US, 50 * PROBED_US, 0.01, 0.002 },
	[OTHER_WAIT] = { 500 * PROBED_US, 500 * PROBED_US, 0.01, 0.002 },
	[QUOTA] = { PROBED_MS, PROBED_MS, 0.005, 0.002 },
	[SOFTIRQ] = { 500 * PROBED_US, 500 * PROBED_US, 0.01, 0.005 },
	[CPU] = { PROBED_MS, 5 * PROBED_MS, 0.015, 0.005 },
	[CONTENTION] = { PROBED_MS, PROBED_MS, 0.03, 0.005 },
};

/* The bursts probe tells lengths apart by powers of two, between these. */
#define SHORTEST_CLASS_NS (1ULL << 17)
#define LONGEST_CLASS_NS (1ULL << 27)

#define SLOW_FACTOR 2	    /* times the median */
#define LEAST_SHARE 0.2	    /* of the time of the bursts in question */
#define LEAST_BURSTS 5	    /* fewer are chance */
#define RARE_SHARE 0.15	    /* of the bursts; if more compute about as long, that is their job */
#define STALL_SHARE 0.05    /* of both the interval and all bursts' time; then one is enough */
#define STEADY_FACTOR 4	    /* times the bar's share of the interval */
#define SATURATED_SHARE 0.5 /* of the interval */

#define LEAST_SAMPLED_NS (40 * PROBED_MS)
#define LEAST_SAMPLED_SHARE 0.33
#define SLOW_WAKING_SHARE 0.1 /* of the interval */

/* A short run is held to the amounts of a second, as its shares say little. */
static double share_of_interval(const struct diagnosis *diagnosis, uint64_t ns)
{
	const uint64_t interval = diagnosis->batch->interval_ns;

	return ratio(ns, interval > PROBED_SECOND ? interval : PROBED_SECOND);
}

static uint64_t total_of(const struct probed_batch *batch, const char *metric)
{
	const struct probed_record *record;
	uint64_t total = 0;

	for (size_t at = 0; (record = next_record(batch, metric, &at));)
		total += record->value;
	return total;
}

/* A cause's parts of at least `least_ns`, in the bursts of at least `from_ns`. */
static struct amount parts_of(const struct probed_batch *batch, enum cause cause, uint64_t from_ns,
			      uint64_t least_ns)
{
	const struct probed_record *record;
	struct amount amount = { 0 };

	for (size_t at = 0; (record = next_record(batch, "burst_time", &at));) {
		const struct probed_histogram *const histogram = record->histogram;
		uint64_t small_ns = 0, count = histogram->count;

		if (!is_about(record, cause, from_ns))
			continue;
		for (size_t i = 0; i < histogram->bucket_count; i++) {
			const struct probed_bucket *const bucket = &histogram->buckets[i];

			if (probed_bucket_edge(bucket->index) < least_ns) {
				small_ns += bucket->count * probed_bucket_middle(bucket->index);
				count -= bucket->count;
			}
		}
		amount.bursts += count;
		if (count && histogram->sum_ns > small_ns)
			amount.ns += histogram->sum_ns - small_ns;
	}
	return amount;
}

static struct amount bursts_from(const struct probed_batch *batch, uint64_t from_ns)
{
	struct amount amount = { .bursts = parts_of(batch, CPU, from_ns, 0).bursts };

	for (enum cause cause = 0; cause < CAUSES; cause++)
		amount.ns += parts_of(batch, cause, from_ns, 0).ns;
	return amount;
}

/* Over all of a metric's series that have this cause, or none if it is "". */
static uint64_t percentile(const struct probed_batch *batch, const char *metric, const char *cause,
			   double percent)
{
	const struct probed_record *record;
	struct probed_bucket buckets[PROBED_BUCKETS] = { 0 };
	struct probed_histogram merged = { .buckets = buckets };

	for (size_t at = 0; (record = next_record(batch, metric, &at));) {
		const struct probed_histogram *const histogram = record->histogram;

		if (!histogram || !label_is(record, "cause", cause))
			continue;
		merged.count += histogram->count;
		merged.sum_ns += histogram->sum_ns;
		for (size_t i = 0; i < histogram->bucket_count; i++)
			buckets[histogram->buckets[i].index].count += histogram->buckets[i].count;
	}
	for (uint32_t i = 0; i < PROBED_BUCKETS; i++)
		if (buckets[i].count)
			buckets[merged.bucket_count++] =
				(struct probed_bucket){ i, buckets[i].count };
	return probed_histogram_percentile(&merged, percent);
}

static void measure_bursts(struct diagnosis *diagnosis)
{
	const struct probed_batch *const batch = diagnosis->batch;
	uint64_t slow_from = SHORTEST_CLASS_NS;

	diagnosis->p50_ns = percentile(batch, "burst_length", "", 50);
	diagnosis->p99_ns = percentile(batch, "burst_length", "", 99);
	while (slow_from < SLOW_FACTOR * diagnosis->p50_ns && slow_from < LONGEST_CLASS_NS)
		slow_from *= 2;
	diagnosis->slow_from_ns = slow_from;
	diagnosis->all = bursts_from(batch, 0);
	diagnosis->slow = bursts_from(batch, slow_from);
	for (enum cause cause = 0; cause < CAUSES; cause++) {
		diagnosis->causes[cause].ns = parts_of(batch, cause, 0, 0).ns;
		diagnosis->causes[cause].p99_ns =
			percentile(batch, "burst_time", cause_names[cause], 99);
	}
}

static void take_census(struct diagnosis *diagnosis)
{
	const struct probed_record *record;

	for (size_t at = 0; (record = next_record(diagnosis->batch, "burst_threads", &at));) {
		if (label_is(record, "process_id", "other"))
			diagnosis->more_processes = true;
		else
			ranking_add(&diagnosis->processes, label_of(record, "process_id"), record);
		diagnosis->threads += record->value;
	}
	for (size_t at = 0; (record = next_record(diagnosis->batch, "burst_idle", &at));)
		ranking_add_by(&diagnosis->idle, PROBED_NAMES("syscall", "rule"), record);
	for (size_t at = 0; (record = next_record(diagnosis->batch, "burst_background", &at));)
		ranking_add(&diagnosis->background, label_of(record, "background"), record);
	for (size_t at = 0; (record = next_record(diagnosis->batch, "lost", &at));) {
		ranking_add_by(&diagnosis->losses, PROBED_NAMES("source", "reason"), record);
		diagnosis->lost += record->value;
	}
	ranking_sort(&diagnosis->losses);
	ranking_sort(&diagnosis->processes);
	ranking_sort(&diagnosis->idle);
	ranking_sort(&diagnosis->background);
}

/* The median may be a timer's or a dispatcher's, beside which every request looks long. */
static bool is_ordinary_work(const struct diagnosis *diagnosis, const struct finding *finding)
{
	const uint64_t mean = finding->amount.ns / (finding->amount.bursts ?: 1);

	return finding->cause == CPU && ratio(parts_of(diagnosis->batch, CPU, 0, mean / 4).bursts,
					      diagnosis->all.bursts) > RARE_SHARE;
}

/* Whether the bursts of at least `from_ns` have much more of the cause than the others. */
static bool marks_bursts_from(const struct diagnosis *diagnosis, struct finding *finding)
{
	const struct probed_batch *const batch = diagnosis->batch;
	const struct bar *const bar = &bars[finding->cause];
	const struct amount slow = bursts_from(batch, finding->from_ns);
	const struct amount amount =
		parts_of(batch, finding->cause, finding->from_ns, bar->slow_ns);
	const uint64_t others = diagnosis->all.bursts - slow.bursts;
	const uint64_t in_others = diagnosis->causes[finding->cause].ns -
				   parts_of(batch, finding->cause, finding->from_ns, 0).ns;
	const uint64_t typical = others ? in_others / others : 0, usual = typical * amount.bursts;
	const uint64_t excess = amount.ns > usual ? amount.ns - usual : 0;
	const bool frequent = amount.bursts >= LEAST_BURSTS &&
			      ratio(amount.bursts, diagnosis->all.bursts) >= bar->bursts;
	const bool stalls = share_of_interval(diagnosis, excess) >= STALL_SHARE &&
			    ratio(excess, diagnosis->all.ns) >= STALL_SHARE;

	finding->amount = amount;
	finding->share = ratio(amount.ns, slow.ns);
	finding->typical_ns = typical;
	return (frequent || stalls) && ratio(excess, slow.ns) >= LEAST_SHARE &&
	       share_of_interval(diagnosis, excess) >= bar->wall &&
	       !is_ordinary_work(diagnosis, finding);
}

/* Tries ever slower bursts, so that many slightly slow ones do not hide a few very slow ones. */
static bool marks_slow_bursts(const struct diagnosis *diagnosis, struct finding *finding)
{
	finding->pattern = IN_SLOW_BURSTS;
	for (finding->from_ns = diagnosis->slow_from_ns; finding->from_ns <= LONGEST_CLASS_NS;
	     finding->from_ns *= 2)
		if (marks_bursts_from(diagnosis, finding))
			return true;
	return false;
}

/* Whether it slows the typical burst too, which leaves no contrast to see it by. */
static bool weighs_on_all(const struct diagnosis *diagnosis, struct finding *finding)
{
	const struct bar *const bar = &bars[finding->cause];

	finding->pattern = THROUGHOUT;
	finding->amount = parts_of(diagnosis->batch, finding->cause, 0, bar->steady_ns);
	finding->share = ratio(finding->amount.ns, diagnosis->all.ns);
	return finding->amount.bursts && finding->share >= LEAST_SHARE &&
	       share_of_interval(diagnosis, finding->amount.ns) >= STEADY_FACTOR * bar->wall;
}

/* Short bursts back to back: the work queues up in front of the thread. */
static bool saturates(const struct diagnosis *diagnosis, struct finding *finding)
{
	finding->pattern = SATURATED;
	finding->amount.ns = total_of(diagnosis->batch, "burst_saturated");
	finding->share = ratio(finding->amount.ns, diagnosis->all.ns);
	return share_of_interval(diagnosis, finding->amount.ns) >= SATURATED_SHARE;
}

/*
 * A hypervisor stalls every guest now and then. That looks like computing, but to no sample, or
 * like waiting for a CPU, but one that nobody has.
 */
static bool is_hypervisor_noise(const struct diagnosis *diagnosis, const struct finding *finding)
{
	const uint64_t sampled = total_of(diagnosis->batch, "burst_sampled");

	if (finding->cause == CPU && finding->pattern != SATURATED)
		return sampled < LEAST_SAMPLED_NS ||
		       ratio(sampled, finding->amount.ns) < LEAST_SAMPLED_SHARE;
	return label_is(finding->blame, "cause", "idle") &&
	       share_of_interval(diagnosis, finding->amount.ns) < SLOW_WAKING_SHARE;
}

static void judge(struct diagnosis *diagnosis, enum cause cause)
{
	struct finding slow = { cause }, steady = { cause }, saturated = { cause }, *best = NULL;

	if (marks_slow_bursts(diagnosis, &slow))
		best = &slow;
	if (weighs_on_all(diagnosis, &steady) && (!best || steady.amount.ns > 2 * best->amount.ns))
		best = &steady;
	if (cause == CPU && saturates(diagnosis, &saturated) &&
	    (!best || saturated.amount.ns > 2 * best->amount.ns))
		best = &saturated;
	if (!best)
		return;
	follow_up(diagnosis, best);
	if (!is_hypervisor_noise(diagnosis, best))
		diagnosis->findings[diagnosis->finding_count++] = *best;
}

const struct finding *finding_for(const struct diagnosis *diagnosis, enum cause cause)
{
	for (size_t i = 0; i < diagnosis->finding_count; i++)
		if (diagnosis->findings[i].cause == cause)
			return &diagnosis->findings[i];
	return NULL;
}

/* Threads queue behind one that computes, and behind a lock's holder that gets no CPU. */
static bool follows_from(const struct finding *effect, enum cause cause)
{
	if (effect->cause == CONTENTION)
		return (cause == CPU || cause == SIGNALS) &&
		       label_is(effect->blame, "cause", "self");
	return effect->cause == LOCK && (cause == QUOTA || cause == CONTENTION) &&
	       label_is(effect->detail, "holder", cause_names[cause]);
}

/* A cause weighs as much as its effects, on top of its own time. */
static uint64_t weight_of(const struct diagnosis *diagnosis, const struct finding *finding)
{
	uint64_t ns = finding->amount.ns;

	for (size_t i = 0; i < diagnosis->finding_count; i++)
		if (follows_from(&diagnosis->findings[i], finding->cause))
			ns += diagnosis->findings[i].amount.ns;
	return ns;
}

static int weightier_first(const void *a, const void *b, void *unranked)
{
	const uint64_t first = weight_of(unranked, a), second = weight_of(unranked, b);

	return (first < second) - (first > second);
}

void diagnose(struct diagnosis *diagnosis, const struct probed_batch *batch)
{
	struct diagnosis unranked;

	*diagnosis = (struct diagnosis){ .batch = batch };
	take_census(diagnosis);
	measure_bursts(diagnosis);
	for (enum cause cause = 0; cause < CAUSES; cause++)
		judge(diagnosis, cause);
	unranked = *diagnosis;
	qsort_r(diagnosis->findings, diagnosis->finding_count, sizeof(struct finding),
		weightier_first, &unranked);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
	ranking_free(&diagnosis->processes);
	ranking_free(&diagnosis->idle);
	ranking_free(&diagnosis->background);
	ranking_free(&diagnosis->losses);
}
