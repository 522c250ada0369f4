/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef STATSD_LINES_H
#define STATSD_LINES_H

#include <probed/text.h>

enum statsd_tags {
	STATSD_NO_TAGS,
	STATSD_DOGSTATSD,
	STATSD_INFLUX,
	STATSD_GRAPHITE,
};

struct statsd_format {
	struct probed_text prefix; /* includes the trailing dot */
	unsigned int tags;	   /* enum statsd_tags */
	bool buckets;
	bool distributions;

	/* The fields below are private to the encoder and must be zero-initialized. */
	struct probed_text name, labels;
	struct probed_text schemas, schema;
};

/* Appends the lines of a counter, gauge or histogram. */
void statsd_format_record(struct statsd_format *format, const struct probed_record *record,
			  struct probed_text *text);

void statsd_format_free(struct statsd_format *format);

#endif
