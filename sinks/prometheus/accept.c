// SPDX-License-Identifier: BSD-2-Clause
#include "accept.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define WHITESPACE " \t"

/*
 * Finds the first component of the media range `range` that starts with `prefix`. Returns the text
 * after `prefix`, or NULL.
 */
static const char *find_component(const char *range, const char *prefix)
{
	for (;;) {
		range += strspn(range, WHITESPACE);
		if (!strncasecmp(range, prefix, strlen(prefix)))
			return range + strlen(prefix);
		range += strcspn(range, ";,");
		if (*range++ != ';')
			return NULL;
	}
}

static bool has_component(const char *range, const char *component)
{
	const char *const rest = find_component(range, component);

	return rest && !strcspn(rest, ";," WHITESPACE);
}

static double get_quality(const char *range)
{
	const char *const value = find_component(range, "q=");

	return value ? strtod(value, NULL) : 1;
}

bool is_gzip_accepted(const char *header)
{
	for (const char *range = header; range; range = strchr(range, ',')) {
		range += *range == ',';
		if (has_component(range, "gzip"))
			return get_quality(range) > 0;
	}
	return false;
}

bool is_protobuf_preferred(const char *header)
{
	double protobuf = 0, text = 0;

	for (const char *range = header; range; range = strchr(range, ',')) {
		range += *range == ',';

		const double quality = get_quality(range);

		if (has_component(range, "application/vnd.google.protobuf") &&
		    has_component(range, "proto=io.prometheus.client.MetricFamily") &&
		    has_component(range, "encoding=delimited"))
			protobuf = MAX(quality, protobuf);
		else if (has_component(range, "text/plain") || has_component(range, "*/*"))
			text = MAX(quality, text);
	}
	return protobuf > 0 && protobuf >= text;
}
