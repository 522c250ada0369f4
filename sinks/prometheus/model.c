// SPDX-License-Identifier: BSD-2-Clause
#include "model.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void classic_edges_init(struct classic_edges *classic, unsigned int per_doubling)
{
	classic->count = 0;
	for (uint32_t index = 0; index < PROBED_BUCKETS - 1;
	     index += PROBED_BUCKETS_PER_DOUBLING / per_doubling) {
		struct classic_edge *const edge = &classic->edges[classic->count++];

		edge->index = index;
		edge->seconds =
			exp2(((double)index + PROBED_BUCKET_NATIVE) / PROBED_BUCKETS_PER_DOUBLING);
		edge->length = snprintf(edge->formatted, sizeof(edge->formatted), "\"%.17g\"",
					edge->seconds);
	}
}

void classic_compute_counts(const struct classic_edges *classic,
			    const struct probed_histogram *histogram, uint64_t *counts)
{
	uint64_t count = 0;
	size_t next = 0;

	for (size_t i = 0; i < classic->count; i++) {
		while (next < histogram->bucket_count &&
		       histogram->buckets[next].index <= classic->edges[i].index)
			count += histogram->buckets[next++].count;
		counts[i] = count;
	}
}

/*
 * Two plugins may use one metric name with different types or units; the families then have
 * different suffixes.
 */
int family_compare(const struct probed_series *a, const struct probed_series *b)
{
	return strcmp(a->name, b->name) ?: (int)a->type - (int)b->type ?: strcmp(a->unit, b->unit);
}

bool sample_is_duration(const struct probed_series *series)
{
	return !strcmp(series->unit, "ns");
}

static void format_identifier(struct probed_text *text, const char *name)
{
	const size_t start = text->length;

	probed_text_string(text, name);
	for (char *c = text->data + start; *c; c++)
		if (!isalnum((unsigned char)*c))
			*c = '_';
}

static bool has_suffix(const char *string, const char *end)
{
	return strlen(string) >= strlen(end) && !strcmp(string + strlen(string) - strlen(end), end);
}

void format_family_name(struct probed_text *text, const struct probed_series *series)
{
	const char *const unit = sample_is_duration(series) ? "seconds" : series->unit;

	probed_text_string(text, "probed_");
	format_identifier(text, series->name);
	if (!has_suffix(series->name, unit)) {
		probed_text_char(text, '_');
		format_identifier(text, unit);
	}
	if (series->type == PROBED_COUNTER)
		probed_text_string(text, "_total");
}

/*
 * Renames reserved and invalid label names, because one duplicate or invalid name fails the whole
 * scrape.
 */
void format_label_name(struct probed_text *text, const char *name)
{
	if (!isalpha((unsigned char)*name) || !strcmp(name, "probe") || !strcmp(name, "le"))
		probed_text_string(text, "label_");
	format_identifier(text, name);
}

/*
 * Returns true if the text at `backslash` could be mistaken for the escape of an unprintable
 * character.
 */
static bool is_ambiguous_escape(const char *backslash)
{
	static const char *const prefixes[] = { "x0", "x1", "x5c", "x7f", "xc2", "xd8", "xe2" };

	for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++)
		if (!strncmp(backslash + 1, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

void format_label_value(struct probed_text *text, const char *value)
{
	struct probed_text chunk = { 0 };
	const char *special;

	while ((special = strpbrk(value, "\\\n"))) {
		probed_text_truncate(&chunk, 0);
		probed_text_bytes(&chunk, value, special - value);
		probed_text_printable(text, chunk.data);
		probed_text_char(text, *special);
		if (*special == '\\' && is_ambiguous_escape(special))
			probed_text_string(text, "x5c");
		value = special + 1;
	}
	probed_text_printable(text, value);
	probed_text_free(&chunk);
}
