// SPDX-License-Identifier: BSD-2-Clause
/* A diagnosis as one JSON object on one line. */
#include "diagnosis.h"

#include <probed/json.h>

static void add_nonempty_string(struct probed_json *json, const char *key, const char *string)
{
	if (*string)
		probed_json_add_string(json, key, string);
}

static void add_labels(struct probed_json *json, const struct probed_record *record,
		       const char *const *names)
{
	for (; *names; names++)
		add_nonempty_string(json, *names, label_of(record, *names));
}

/* Kernel frames are omitted, because they show only where the probe captured the stack. */
static void add_stack(struct probed_json *json, const char *key, const struct probed_record *record)
{
	if (!record)
		return;
	probed_json_begin_array(json, key);
	for (size_t i = 0; i < record->series->frame_count; i++)
		if (record->series->frames[i].kind != PROBED_FRAME_KERNEL)
			add_nonempty_string(json, NULL, record->series->frames[i].name);
	probed_json_end_array(json);
}

static void add_finding(struct probed_json *json, const struct finding *finding)
{
	static const char *const patterns[] = {
		[IN_SLOW_BURSTS] = "slow_bursts",
		[THROUGHOUT] = "throughout",
		[SATURATED] = "saturated",
	};

	probed_json_begin_object(json, NULL);
	add_nonempty_string(json, "cause", cause_names[finding->cause]);
	probed_json_add_number(json, "time_ns", finding->amount.ns);
	add_nonempty_string(json, "pattern", patterns[finding->pattern]);
	if (finding->pattern != SATURATED)
		probed_json_add_number(json, "bursts", finding->amount.bursts);
	if (finding->pattern == IN_SLOW_BURSTS)
		probed_json_add_number(json, "typical_ns", finding->typical_ns);
	add_labels(json, finding->detail, PROBED_NAMES("syscall", "holder", "signal"));
	add_nonempty_string(json, "path", label_of(finding->file, "path"));
	add_nonempty_string(json, "device", label_of(finding->device, "device"));
	add_nonempty_string(json, "culprit", label_of(finding->detail, "sender"));
	add_labels(json, finding->blame, PROBED_NAMES("culprit", "culprit_cgroup"));
	add_nonempty_string(json, "blame", label_of(finding->blame, "cause"));
	if (finding->detail || finding->blame)
		probed_json_add_number(json, "detail_percent", detail_percent(finding));
	add_stack(json, "stack", finding->stack);
	add_stack(json, "holder_stack", finding->holder_stack);
	probed_json_end_object(json);
}

static void add_thread_summary(struct probed_json *json, const struct diagnosis *diagnosis)
{
	probed_json_begin_array(json, "processes");
	for (const struct group *group = diagnosis->processes; group; group = group->hh.next) {
		probed_json_begin_object(json, NULL);
		probed_json_add_number(json, "pid",
				       strtoull(label_of(group->heaviest, "process_id"), NULL, 10));
		add_nonempty_string(json, "comm", label_of(group->heaviest, "process"));
		probed_json_add_number(json, "threads", group->value);
		probed_json_end_object(json);
	}
	probed_json_end_array(json);
	probed_json_begin_array(json, "idle");
	for (const struct group *group = diagnosis->idle; group; group = group->hh.next) {
		probed_json_begin_object(json, NULL);
		add_labels(json, group->heaviest, PROBED_NAMES("syscall", "rule"));
		probed_json_add_number(json, "time_ns", group->value);
		probed_json_end_object(json);
	}
	probed_json_end_array(json);
	probed_json_begin_array(json, "background");
	for (const struct group *group = diagnosis->background; group; group = group->hh.next) {
		probed_json_begin_object(json, NULL);
		add_nonempty_string(json, "thread", group->key);
		probed_json_add_number(json, "time_ns", group->value);
		probed_json_end_object(json);
	}
	probed_json_end_array(json);
}

void report_json(struct probed_text *text, const struct diagnosis *diagnosis)
{
	struct probed_json json = { text };

	probed_json_begin_object(&json, NULL);
	probed_json_add_time(&json, "time", diagnosis->batch->time_ns);
	probed_json_add_number(&json, "interval_ns", diagnosis->batch->interval_ns);
	probed_json_add_number(&json, "threads", diagnosis->threads);
	probed_json_add_number(&json, "bursts", diagnosis->all.bursts);
	probed_json_add_number(&json, "p50_ns", diagnosis->p50_ns);
	probed_json_add_number(&json, "p99_ns", diagnosis->p99_ns);
	probed_json_add_number(&json, "slow_from_ns", diagnosis->slow_from_ns);
	probed_json_add_number(&json, "slow_bursts", diagnosis->slow.bursts);
	probed_json_begin_array(&json, "findings");
	for (size_t i = 0; i < diagnosis->finding_count; i++)
		add_finding(&json, &diagnosis->findings[i]);
	probed_json_end_array(&json);
	probed_json_begin_object(&json, "causes_ns");
	for (enum cause cause = 0; cause < CAUSES; cause++)
		probed_json_add_number(&json, cause_names[cause], diagnosis->causes[cause].ns);
	probed_json_end_object(&json);
	add_thread_summary(&json, diagnosis);
	probed_json_add_number(&json, "lost", diagnosis->lost);
	probed_json_end_object(&json);
	probed_text_char(text, '\n');
}
