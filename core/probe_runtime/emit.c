// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/emit.h"

#include "base/clock.h"
#include "base/memory.h"
#include "model/self_metrics.h"
#include "probe_runtime/labels.h"

#include <probed/rate_limit.h>
#include <uthash.h>

struct series_ref {
	struct series_accumulator *accumulator;
	UT_hash_handle hh;
};

static bool series_ref_set_contains(const struct series_ref_set *refs,
				    const struct series_accumulator *accumulator)
{
	const struct series_ref *ref;

	HASH_FIND_PTR(refs->entries, &accumulator, ref);
	return ref;
}

static void series_ref_set_add(struct series_ref_set *refs, struct series_accumulator *accumulator)
{
	struct series_ref *ref;

	if (series_ref_set_contains(refs, accumulator))
		return;
	ref = allocate(1, sizeof(*ref));
	ref->accumulator = accumulator_hold(accumulator);
	HASH_ADD_PTR(refs->entries, accumulator, ref);
}

void series_ref_set_record(struct series_ref_set *refs, struct series_accumulator *accumulator,
			   uint64_t value)
{
	series_ref_set_add(refs, accumulator);
	accumulator_record(accumulator, value);
}

static void release_refs(struct series_ref_set *refs, bool includes_updated)
{
	struct series_ref *ref, *next;

	HASH_ITER(hh, refs->entries, ref, next) {
		if (includes_updated || !accumulator_is_updated(ref->accumulator)) {
			HASH_DEL(refs->entries, ref);
			accumulator_release(ref->accumulator);
			free(ref);
		}
	}
}

void series_ref_set_free(struct series_ref_set *refs)
{
	release_refs(refs, true);
}

void emit_retire_idle(struct probe *probe)
{
	for (uint32_t i = 0; i < probe->metric_count; i++) {
		const struct probed_metric *const metric = &probe->instance->plugin->metrics[i];

		if (metric->flags & PROBED_METRIC_TRANSIENT || probe->instance->common.by)
			release_refs(&probe->emitted[i], false);
		if (metric->flags & PROBED_METRIC_TRANSIENT || metric->type == PROBED_STACK)
			release_refs(&probe->emitted_overflow[i], metric->type == PROBED_STACK);
	}
}

/* Returns NULL if the series is not in `refs`, and `refs` already holds `limit` series. */
static struct series_accumulator *hold_within_limit(struct probe *probe,
						    struct series_ref_set *refs, uint64_t limit,
						    const struct probed_series *prototype)
{
	struct series_accumulator *accumulator = store_find_series(probe->store, prototype);

	if (accumulator && series_ref_set_contains(refs, accumulator))
		return accumulator;
	if (HASH_COUNT(refs->entries) >= limit)
		return NULL;
	accumulator = accumulator ?: store_get_series(probe->store, prototype);
	accumulator_set_linger_limit(accumulator, probe->instance->common.max_series);
	series_ref_set_add(refs, accumulator);
	return accumulator;
}

/*
 * Returns the series that receives a value once `max_series` is reached. That series has no frames,
 * and its `by` labels are OTHER_LABEL. If `prototype` has neither, or OVERFLOW_SERIES such series
 * exist, all of its labels are OTHER_LABEL.
 */
static struct series_accumulator *get_overflow_series(struct probe *probe, uint32_t metric,
						      struct probed_series prototype)
{
	static const struct probed_frame frame = { "[" OTHER_LABEL "]", "", PROBED_FRAME_MARK };
	AUTO_FREE struct probed_label *labels = allocate(prototype.label_count, sizeof(*labels));
	AUTO(series_builder_free) struct series_builder declared;
	bool is_reduced = prototype.type == PROBED_STACK;
	struct series_accumulator *accumulator = NULL;

	series_builder_init_row(&declared, probe, &probe->instance->plugin->metrics[metric], NULL);
	for (size_t i = 0; i < prototype.label_count; i++) {
		labels[i] = prototype.labels[i];
		if (series_builder_has_by_label(&declared, labels[i].name)) {
			labels[i].value = OTHER_LABEL;
			is_reduced = true;
		}
	}
	prototype.labels = labels;
	prototype.frames = &frame;
	prototype.frame_count = prototype.type == PROBED_STACK;
	if (is_reduced)
		accumulator = hold_within_limit(probe, &probe->emitted_overflow[metric],
						OVERFLOW_SERIES, &prototype);
	if (accumulator)
		return accumulator;
	for (size_t i = 0; i < prototype.label_count; i++)
		labels[i].value = OTHER_LABEL;
	accumulator = store_get_series(probe->store, &prototype);
	accumulator_set_linger_limit(accumulator, probe->instance->common.max_series);
	return accumulator;
}

static struct series_accumulator *get_bounded_series(struct probe *probe, uint32_t metric,
						     const struct probed_series *prototype)
{
	struct series_accumulator *const accumulator = hold_within_limit(
		probe, &probe->emitted[metric], probe->instance->common.max_series, prototype);

	if (accumulator)
		return accumulator;
	probed_lose(probe->instance, OVERFLOW_REASON, 1);
	return get_overflow_series(probe, metric, *prototype);
}

static void emit_event(struct probe *probe, const struct probed_series *prototype, uint64_t value)
{
	if (probed_window_acquire(&probe->event_window, probed_now(),
				  probe->instance->common.max_events))
		store_add_event(probe->store, prototype, clock_get_realtime(), value);
	else
		probed_lose(probe->instance, "max_events", 1);
}

void probed_emit(struct probed_instance *self, const struct probed_sample *sample)
{
	struct probe *const probe = self->probe;
	struct probed_series prototype;

	if (!probe || sample->metric >= probe->metric_count)
		return;
	prototype = make_metric_series(probe, &self->plugin->metrics[sample->metric]);
	prototype.label_count = sample->label_count;
	prototype.labels = sample->labels;
	prototype.frame_count = sample->frame_count;
	prototype.frames = sample->frames;
	if (prototype.type == PROBED_EVENT)
		emit_event(probe, &prototype, sample->value);
	else if (prototype.type == PROBED_STACK)
		stack_table_add(probe, sample->metric, prototype, sample->value,
				get_overflow_series);
	else
		accumulator_record(get_bounded_series(probe, sample->metric, &prototype),
				   sample->value);
}

void probed_lose(struct probed_instance *self, const char *reason, uint64_t count)
{
	struct probe *const probe = self->probe;

	if (probe)
		series_ref_set_record(&probe->losses,
				      self_metrics_get_lost(probe->store, self->name, reason),
				      count);
}
