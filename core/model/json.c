// SPDX-License-Identifier: BSD-2-Clause
#include <probed/json.h>

struct probed_text *probed_json_begin_value(struct probed_json *json, const char *key)
{
	if (json->needs_comma)
		probed_text_char(json->text, ',');
	if (key) {
		probed_text_json(json->text, key);
		probed_text_char(json->text, ':');
	}
	json->needs_comma = true;
	return json->text;
}

void probed_json_break_line(struct probed_json *json)
{
	if (json->needs_comma)
		probed_text_string(json->text, ",\n");
	json->needs_comma = false;
}

static void begin_container(struct probed_json *json, const char *key, char bracket)
{
	probed_text_char(probed_json_begin_value(json, key), bracket);
	json->needs_comma = false;
}

static void end_container(struct probed_json *json, char bracket)
{
	probed_text_char(json->text, bracket);
	json->needs_comma = true;
}

void probed_json_begin_object(struct probed_json *json, const char *key)
{
	begin_container(json, key, '{');
}

void probed_json_end_object(struct probed_json *json)
{
	end_container(json, '}');
}

void probed_json_begin_array(struct probed_json *json, const char *key)
{
	begin_container(json, key, '[');
}

void probed_json_end_array(struct probed_json *json)
{
	end_container(json, ']');
}

void probed_json_add_string(struct probed_json *json, const char *key, const char *string)
{
	probed_text_json(probed_json_begin_value(json, key), string);
}

void probed_json_add_number(struct probed_json *json, const char *key, uint64_t number)
{
	probed_text_number(probed_json_begin_value(json, key), number);
}

void probed_json_add_time(struct probed_json *json, const char *key, uint64_t time_ns)
{
	struct probed_text *const text = probed_json_begin_value(json, key);

	probed_text_char(text, '"');
	probed_text_time(text, time_ns);
	probed_text_char(text, '"');
}

void probed_json_add_frames(struct probed_json *json, const char *key,
			    const struct probed_series *series)
{
	probed_json_begin_array(json, key);
	for (size_t i = 0; i < series->frame_count; i++)
		probed_json_add_string(json, NULL, series->frames[i].name);
	probed_json_end_array(json);
}

void probed_json_add_labels(struct probed_json *json, const struct probed_series *series)
{
	for (size_t i = 0; i < series->label_count; i++)
		probed_json_add_string(json, series->labels[i].name, series->labels[i].value);
}

void probed_text_json_labels(struct probed_text *text, const struct probed_series *series)
{
	struct probed_json json = { text };

	probed_json_begin_object(&json, NULL);
	probed_json_add_labels(&json, series);
	probed_json_end_object(&json);
}

void probed_text_json_buckets(struct probed_text *text, const struct probed_histogram *histogram)
{
	struct probed_json json = { text };

	probed_json_begin_array(&json, NULL);
	for (size_t i = 0; i < histogram->bucket_count; i++) {
		probed_json_begin_array(&json, NULL);
		probed_json_add_number(&json, NULL,
				       probed_bucket_edge(histogram->buckets[i].index));
		probed_json_add_number(&json, NULL, histogram->buckets[i].count);
		probed_json_end_array(&json);
	}
	probed_json_end_array(&json);
}
