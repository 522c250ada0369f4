// SPDX-License-Identifier: BSD-2-Clause
#include "model/series.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <stdatomic.h>
#include <string.h>

/* The same allocation continues with the labels, frames, key, help and unit. */
struct series {
	struct probed_series public;
	atomic_uint references;
	const char *key;
};

static void add_field(struct probed_text *key, const char *text)
{
	utf8_escape_invalid(key, text);
	probed_text_char(key, '\0');
}

void series_build_key(const struct probed_series *prototype, struct probed_text *key)
{
	probed_text_truncate(key, 0);
	probed_text_char(key, (char)prototype->type);
	add_field(key, prototype->probe);
	add_field(key, prototype->name);
	add_field(key, prototype->filter ?: "");
	for (size_t i = 0; i < prototype->label_count; i++) {
		if (*prototype->labels[i].value) {
			add_field(key, prototype->labels[i].name);
			add_field(key, prototype->labels[i].value);
		}
	}
	add_field(key, "");
	for (size_t i = 0; i < prototype->frame_count; i++) {
		probed_text_char(key, (char)prototype->frames[i].kind);
		add_field(key, prototype->frames[i].name);
		add_field(key, prototype->frames[i].file ?: "");
	}
}

static const char *read_field(const char **cursor)
{
	const char *const field = *cursor;

	*cursor += strlen(field) + 1;
	return field;
}

const struct probed_series *series_new(const struct probed_series *prototype,
				       const struct probed_text *key)
{
	static atomic_uint_least64_t last_id;
	struct series *const series = check_allocation(
		malloc(sizeof(*series) + prototype->label_count * sizeof(*prototype->labels) +
		       prototype->frame_count * sizeof(*prototype->frames) + key->length +
		       strlen(prototype->help) + 1 + strlen(prototype->unit) + 1));
	struct probed_label *const labels = (void *)(series + 1);
	struct probed_frame *const frames = (void *)(labels + prototype->label_count);
	char *const text = (void *)(frames + prototype->frame_count);
	struct probed_series *const public = &series->public;
	const char *cursor = text + 1;

	stpcpy(stpcpy(mempcpy(text, key->data, key->length), prototype->help) + 1, prototype->unit);
	series->key = text;
	atomic_init(&series->references, 1);
	*public = (struct probed_series){ .id = ++last_id,
					  .type = prototype->type,
					  .labels = labels,
					  .frame_count = prototype->frame_count,
					  .frames = frames,
					  .is_private = prototype->is_private };
	public->probe = read_field(&cursor);
	public->name = read_field(&cursor);
	public->filter = read_field(&cursor);
	for (; *cursor; public->label_count++) {
		labels[public->label_count].name = read_field(&cursor);
		labels[public->label_count].value = read_field(&cursor);
	}
	cursor++;
	for (size_t i = 0; i < prototype->frame_count; i++) {
		frames[i].kind = (unsigned char)*cursor++;
		frames[i].name = read_field(&cursor);
		frames[i].file = read_field(&cursor);
	}
	public->help = read_field(&cursor);
	public->unit = read_field(&cursor);
	return public;
}

const char *series_get_key(const struct probed_series *series)
{
	return container_of(series, struct series, public)->key;
}

const struct probed_series *series_hold(const struct probed_series *series)
{
	container_of(series, struct series, public)->references++;
	return series;
}

void series_release(const struct probed_series *series)
{
	struct series *const block = container_of(series, struct series, public);

	if (!--block->references)
		free(block);
}

int series_compare(const struct probed_series *a, const struct probed_series *b)
{
	if (a == b)
		return 0;
	return strcmp(a->name, b->name) ?: strcmp(a->probe, b->probe) ?: a->id < b->id ? -1 : 1;
}
