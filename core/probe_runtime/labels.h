/* SPDX-License-Identifier: BSD-2-Clause */
/* Converts the label words of a BPF program into the text labels of a series. */
#ifndef PROBE_RUNTIME_LABELS_H
#define PROBE_RUNTIME_LABELS_H

#include "plugin/descriptor.h"
#include "probe_runtime/probe.h"

#define OTHER_LABEL "other"

/*
 * The default limit on a metric's overflow series, in which only the `by` labels are OTHER_LABEL.
 */
#define OVERFLOW_SERIES 1024

/* The `reason` label of `lost` for a value that was recorded with OTHER_LABEL. */
#define OVERFLOW_REASON "max_series"

/* A metric's own labels plus pid, comm, tid, thread, cgroup and cpu. */
#define SERIES_MAX_LABELS (DESCRIPTOR_MAX_LABELS + 6)

/* `series` points into this struct, so the struct must not be copied. */
struct series_builder {
	struct probed_series series;
	struct probed_label labels[SERIES_MAX_LABELS];
	struct probed_text values[SERIES_MAX_LABELS];
	size_t own_label_count; /* the remaining labels come from `by` */
};

/* Returns a series of `metric` without labels. */
struct probed_series make_metric_series(const struct probe *probe,
					const struct probed_metric *metric);

/* If `key` is NULL, builds the overflow series, whose labels are all OTHER_LABEL. */
void series_builder_init_row(struct series_builder *builder, struct probe *probe,
			     const struct probed_metric *metric, const struct probed_key *key);

/* Sets the labels that `by` added to OTHER_LABEL. */
void series_builder_erase_by_labels(struct series_builder *builder);

bool series_builder_has_by_label(const struct series_builder *builder, const char *name);

void series_builder_init_event(struct series_builder *builder, struct probe *probe,
			       const struct probed_metric *metric,
			       const struct probed_event *event);

void series_builder_free(struct series_builder *builder);

#endif
