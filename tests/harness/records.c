// SPDX-License-Identifier: BSD-2-Clause
/* Reads, selects and sums the JSON lines that a process has written. */
#include "harness.h"

#include <fnmatch.h>

/* 2^(1/8), the ratio of a bucket's upper edge to its lower edge. */
#define BUCKET_WIDTH 1.0905077326652577

/* Evaluates to the records that match the calling function's `selector` and variadic arguments. */
#define SELECT_RECORDS(process, selector)                                              \
	({                                                                             \
		va_list args;                                                          \
		va_start(args, selector);                                              \
		json_t *found = select_records(process, vformat_text(selector, args)); \
		va_end(args);                                                          \
		found;                                                                 \
	})

static void parse_new_lines(struct process *process)
{
	const char *text = get_stdout(process), *end;

	if (!process->records)
		process->records = json_array();
	while ((end = strchr(text + process->parsed, '\n'))) {
		const char *line = text + process->parsed;
		json_error_t error;
		json_t *record = json_loadb(line, end - line, JSON_REJECT_DUPLICATES, &error);

		if (!json_is_object(record))
			fail_test("not a JSON object (%s): %.*s", error.text, (int)(end - line),
				  line);
		json_array_append_new(process->records, record);
		process->parsed = end + 1 - text;
	}
}

static const char *get_string_field(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

const char *record_get_label(const json_t *record, const char *name)
{
	return get_string_field(json_object_get(record, "labels"), name);
}

uint64_t record_get_number(const json_t *record, const char *key)
{
	const json_t *number = json_object_get(record, key);

	if (!json_is_integer(number))
		fail_test("no number \"%s\" in %s", key, json_dumps(record, JSON_COMPACT));
	return json_integer_value(number);
}

/* Parses `selector` into a JSON object that maps keys to glob patterns. */
static json_t *parse_selector(char *selector)
{
	json_t *patterns = json_pack("{ss ss}", "name", strsep(&selector, " "), "type", "[!e]*");
	char *word;

	while ((word = strsep(&selector, " "))) {
		const char *key = strsep(&word, "=");

		if (!word || json_object_set_new(patterns, key, json_string(word)) < 0)
			fail_test("\"%s\" in a selector is not KEY=VALUE", key);
	}
	return patterns;
}

static bool is_record_selected(const json_t *record, json_t *patterns)
{
	const json_t *pattern;
	const char *key;

	json_object_foreach(patterns, key, pattern) {
		const char *text = json_is_string(json_object_get(record, key))
					   ? get_string_field(record, key)
					   : record_get_label(record, key);

		if (fnmatch(json_string_value(pattern), text, FNM_NOESCAPE) != 0)
			return false;
	}
	return true;
}

static void release_json(void *json)
{
	json_decref(json);
}

static json_t *select_records(struct process *process, char *selector)
{
	json_t *patterns = parse_selector(selector), *selected = json_array(), *record;
	size_t i;

	defer_cleanup(release_json, patterns);
	defer_cleanup(release_json, selected);
	parse_new_lines(process);
	json_array_foreach(process->records, i, record)
		if (is_record_selected(record, patterns))
			json_array_append(selected, record);
	return selected;
}

json_t *get_records(struct process *process, const char *selector, ...)
{
	return SELECT_RECORDS(process, selector);
}

uint64_t get_total(struct process *process, const char *selector, ...)
{
	const json_t *selected = SELECT_RECORDS(process, selector), *record;
	uint64_t sum = 0;
	size_t i;

	json_array_foreach(selected, i, record)
		sum += record_get_number(record,
					 json_object_get(record, "count") ? "count" : "value");
	return sum;
}

uint64_t get_total_ns(struct process *process, const char *selector, ...)
{
	const json_t *selected = SELECT_RECORDS(process, selector), *record;
	uint64_t sum = 0;
	size_t i;

	json_array_foreach(selected, i, record)
		sum += record_get_number(record, "sum_ns");
	return sum;
}

uint64_t count_samples_within(struct process *process, uint64_t low_ns, uint64_t high_ns,
			      const char *selector, ...)
{
	const json_t *selected = SELECT_RECORDS(process, selector), *record, *bucket;
	uint64_t sum = 0;
	size_t i, j;

	json_array_foreach(selected, i, record) {
		json_array_foreach(json_object_get(record, "buckets"), j, bucket) {
			const uint64_t edge = json_integer_value(json_array_get(bucket, 0));

			if (edge >= low_ns && (double)edge / BUCKET_WIDTH <= (double)high_ns)
				sum += json_integer_value(json_array_get(bucket, 1));
		}
	}
	return sum;
}

size_t count_events(struct process *process, const char *selector, ...)
{
	const char *words;
	va_list args;

	va_start(args, selector);
	words = vformat_text(selector, args);
	va_end(args);
	return json_array_size(get_records(process, "%s type=event", words));
}

uint64_t get_last_value(struct process *process, const char *selector)
{
	const json_t *const matches = get_records(process, "%s", selector);

	if (!json_array_size(matches))
		fail_test("no record matches %s", selector);
	return record_get_number(json_array_get(matches, json_array_size(matches) - 1), "value");
}
