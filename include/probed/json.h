/* SPDX-License-Identifier: BSD-2-Clause */
/* A streaming JSON writer that appends compact JSON to a text. Any thread may use a writer. */
#ifndef PROBED_JSON_H
#define PROBED_JSON_H

#include <probed/text.h>

/* Initialize as `{ text }`. One writer produces one top-level value. */
struct probed_json {
	struct probed_text *text;
	bool needs_comma;
};

/*
 * In the functions below, `key` is the name of an object member. `key` must be NULL for an array
 * element and for the top-level value.
 */
PROBED_API void probed_json_begin_object(struct probed_json *json, const char *key);
PROBED_API void probed_json_end_object(struct probed_json *json);
PROBED_API void probed_json_begin_array(struct probed_json *json, const char *key);
PROBED_API void probed_json_end_array(struct probed_json *json);

PROBED_API void probed_json_add_string(struct probed_json *json, const char *key,
				       const char *string);
PROBED_API void probed_json_add_number(struct probed_json *json, const char *key, uint64_t number);

/* Adds `time_ns` as a string in the format of probed_text_time(). */
PROBED_API void probed_json_add_time(struct probed_json *json, const char *key, uint64_t time_ns);

/* Adds the frame names of `series` as an array, root first. */
PROBED_API void probed_json_add_frames(struct probed_json *json, const char *key,
				       const struct probed_series *series);

/* Adds each label of `series` as a member of the current object. */
PROBED_API void probed_json_add_labels(struct probed_json *json,
				       const struct probed_series *series);

/* Writes the separator and `key`. The caller must append one JSON value to the returned text. */
PROBED_API struct probed_text *probed_json_begin_value(struct probed_json *json, const char *key);

/* Starts a new line for the next value, unless that value is the first in its container. */
PROBED_API void probed_json_break_line(struct probed_json *json);

#endif
