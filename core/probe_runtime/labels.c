// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/labels.h"

#include "base/cgroup.h"
#include "base/memory.h"
#include "options/syscalls.h"

#include <probed/plugin.h>
#include <string.h>

struct probed_series make_metric_series(const struct probe *probe,
					const struct probed_metric *metric)
{
	return (struct probed_series){
		.type = metric->type,
		.probe = probe->instance->name,
		.name = metric->name,
		.help = metric->help,
		.unit = metric->unit,
		.is_private = metric->flags & PROBED_METRIC_PRIVATE,
	};
}

/*
 * Returns the buffer for the label's value, or NULL if `builder` already has a label called `name`.
 */
static struct probed_text *add_label(struct series_builder *builder, const char *name)
{
	const size_t count = builder->series.label_count;

	for (size_t i = 0; i < count; i++)
		if (!strcmp(builder->labels[i].name, name))
			return NULL;
	builder->labels[count].name = name;
	builder->series.label_count++;
	return &builder->values[count];
}

static void format_text_label(struct probed_text *text, const void *bytes, size_t size)
{
	probed_text_bytes(text, bytes, strnlen(bytes, size));
}

static void format_name_label(struct probed_text *text, const char *const *names, uint64_t index)
{
	uint64_t name_count = 0;

	while (name_count < index && names[name_count])
		name_count++;
	if (names[name_count])
		probed_text_string(text, names[name_count]);
	else
		probed_text_number(text, index);
}

static void format_label(struct probed_text *text, struct probe *probe,
			 const struct probed_label_spec *label, const struct probed_key *key)
{
	uint64_t all[PROBED_LABEL_WORDS];
	const uint64_t *const words = all + label->word;

	memcpy(all, key->labels, sizeof(all));
	switch (label->type) {
	case PROBED_LABEL_NUMBER:
		probed_text_number(text, *words);
		break;
	case PROBED_LABEL_NAME:
		format_name_label(text, label->names, *words);
		break;
	case PROBED_LABEL_TEXT:
		format_text_label(text, words, label->size);
		break;
	case PROBED_LABEL_CGROUP:
		cgroups_format_path(&probe->cgroups, *words, text);
		break;
	case PROBED_LABEL_SYSCALL:
		probed_text_syscall(text, *words);
		break;
	case PROBED_LABEL_ABI:
		syscall_format_abi(*words, text);
		break;
	case PROBED_LABEL_ERRNO:
		syscall_format_errno(*words, text);
		break;
	case PROBED_LABEL_CUSTOM: {
		IN_HOOK(probe->instance, "label format");

		label->format(probe->instance, words, text);
		break;
	}
	}
}

/* Returns the buffer for the cgroup label, because rows and events store the cgroup differently. */
static struct probed_text *add_task_labels(struct series_builder *builder,
					   const union probed_subject *subject, uint64_t by,
					   bool thread_name)
{
	struct probed_text *text, *cgroup = NULL;

	if (by & (PROBED_BY_PROCESS | PROBED_BY_THREAD) && (text = add_label(builder, "pid")))
		probed_text_number(text, subject->pid);
	if (by & PROBED_BY_NAMES && (text = add_label(builder, "comm")))
		format_text_label(text, subject->comm, sizeof(subject->comm));
	if (by & PROBED_BY_THREAD && (text = add_label(builder, "tid")))
		probed_text_number(text, subject->tid);
	if (thread_name && (text = add_label(builder, "thread")))
		format_text_label(text, subject->thread, sizeof(subject->thread));
	if (by & PROBED_BY_CGROUP)
		cgroup = add_label(builder, "cgroup");
	if (by & PROBED_BY_CPU && (text = add_label(builder, "cpu")))
		probed_text_number(text, subject->cpu);
	return cgroup;
}

enum label_mode {
	LABELS_OVERFLOW,
	LABELS_SERIES,
	LABELS_EVENT,
};

static struct probed_text *add_labels(struct series_builder *builder, struct probe *probe,
				      const struct probed_metric *metric,
				      const struct probed_key *key, uint64_t by,
				      enum label_mode mode)
{
	*builder = (struct series_builder){ .series = make_metric_series(probe, metric) };
	builder->series.labels = builder->labels;
	for (const struct probed_label_spec *label = metric->labels; label->name; label++) {
		struct probed_text *const text = label->events_only && mode != LABELS_EVENT
							 ? NULL
							 : add_label(builder, label->name);

		if (text && mode != LABELS_OVERFLOW)
			format_label(text, probe, label, key);
	}
	builder->own_label_count = builder->series.label_count;
	return add_task_labels(builder, &key->subject, by,
			       probe->instance->common.by & PROBED_BY_THREAD);
}

static void set_label_values(struct series_builder *builder, bool other)
{
	for (size_t i = 0; i < builder->series.label_count; i++)
		builder->labels[i].value = other ? OTHER_LABEL : builder->values[i].data ?: "";
}

void series_builder_init_row(struct series_builder *builder, struct probe *probe,
			     const struct probed_metric *metric, const struct probed_key *key)
{
	static const struct probed_key empty_key;
	struct probed_text *const cgroup =
		add_labels(builder, probe, metric, key ?: &empty_key, probe->instance->common.by,
			   key ? LABELS_SERIES : LABELS_OVERFLOW);

	if (cgroup && key)
		cgroups_format_path(&probe->cgroups, key->subject.cgroup, cgroup);
	set_label_values(builder, !key);
}

void series_builder_erase_by_labels(struct series_builder *builder)
{
	for (size_t i = builder->own_label_count; i < builder->series.label_count; i++)
		builder->labels[i].value = OTHER_LABEL;
}

bool series_builder_has_by_label(const struct series_builder *builder, const char *name)
{
	for (size_t i = builder->own_label_count; i < builder->series.label_count; i++)
		if (!strcmp(builder->labels[i].name, name))
			return true;
	return false;
}

void series_builder_init_event(struct series_builder *builder, struct probe *probe,
			       const struct probed_metric *metric, const struct probed_event *event)
{
	struct probed_text *const cgroup =
		add_labels(builder, probe, metric, &event->key, event->by, LABELS_EVENT);

	if (cgroup)
		cgroup_path_format(&event->cgroup, cgroup);
	builder->series.type = PROBED_EVENT;
	/* The event of an operation in flight carries its age, and the gauge a count. */
	if (metric->scan)
		builder->series.unit = "ns";
	set_label_values(builder, false);
}

void series_builder_free(struct series_builder *builder)
{
	for (size_t i = 0; i < builder->series.label_count; i++)
		probed_text_free(&builder->values[i]);
}
