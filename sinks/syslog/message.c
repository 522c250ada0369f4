// SPDX-License-Identifier: BSD-2-Clause
/* Formats a record as a syslog message of key=value pairs. */
#include "message.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <syslog.h>
#include <time.h>

#define TRUNCATION_MARKER " truncated=true"
#define FRAMES_MAX 64

/*
 * journald parses neither RFC 5424 nor a host name; with either, the message loses its identifier.
 */
static void add_local_header(struct probed_text *text, const struct syslog_format *format,
			     const struct probed_record *record)
{
	const time_t seconds = (time_t)(record->time_ns / PROBED_SECOND);
	char timestamp[sizeof("Mmm dd hh:mm:ss")];
	struct tm local;

	strftime(timestamp, sizeof(timestamp), "%b %e %T", localtime_r(&seconds, &local));
	probed_text_printf(text, "%s probed[%d]:", timestamp, format->pid);
}

static bool is_valid_host(const char *host)
{
	const char *c = host;

	while (isgraph((unsigned char)*c))
		c++;
	return c > host && !*c;
}

static void add_rfc5424_header(struct probed_text *text, const struct syslog_format *format,
			       const struct probed_record *record)
{
	probed_text_string(text, "1 ");
	probed_text_time(text, record->time_ns);
	probed_text_printf(text, " %s probed %d %s -",
			   is_valid_host(format->host) ? format->host : "-", format->pid,
			   probed_type_names[record->series->type]);
}

static void add_number(struct probed_text *text, const char *key, uint64_t number)
{
	probed_text_string(text, key);
	probed_text_number(text, number);
}

static void add_statistics(struct probed_text *text, const struct probed_histogram *histogram)
{
	struct probed_statistic statistics[PROBED_MAX_STATISTICS];
	const size_t count = probed_histogram_summarize(histogram, statistics);

	for (size_t i = 0; i < count; i++) {
		probed_text_char(text, ' ');
		probed_text_string(text, statistics[i].name);
		add_number(text, "=", statistics[i].value);
	}
}

static void add_values(struct probed_text *text, const struct probed_record *record)
{
	if (record->series->type != PROBED_EVENT)
		add_number(text, " interval_ns=", record->interval_ns);
	if (record->series->type != PROBED_HISTOGRAM) {
		add_number(text, " value=", record->value);
		return;
	}
	add_statistics(text, record->histogram);
}

static void add_pairs(struct probed_text *text, const struct probed_label *pairs, size_t count)
{
	probed_text_labels(text, &(struct probed_series){ .labels = pairs, .label_count = count });
}

/*
 * Omits `pair` entirely if the message would exceed the limit, because truncation could leave an
 * unclosed quote.
 */
static bool try_add_pair(struct probed_text *text, const struct probed_label *pair)
{
	const size_t start = text->length;

	add_pairs(text, pair, 1);
	if (text->length + strlen(TRUNCATION_MARKER "\n") <= SYSLOG_MESSAGE_LIMIT)
		return true;
	probed_text_truncate(text, start);
	return false;
}

/*
 * Formats the frames from index `first` as a folded stack: root first, with semicolons in names
 * replaced by colons.
 */
static void fold_frames(struct probed_text *text, const struct probed_series *series, size_t first)
{
	probed_text_truncate(text, 0);
	for (size_t i = first; i < series->frame_count; i++) {
		if (i > first)
			probed_text_char(text, ';');
		for (const char *c = series->frames[i].name; *c; c++)
			probed_text_bytes(text, *c == ';' ? ":" : c, 1);
	}
}

/* Drops frames from the root until the stack fits. Returns true if no frame was dropped. */
static bool add_frames(struct probed_text *text, const struct probed_series *series)
{
	size_t first = series->frame_count - MIN(series->frame_count, FRAMES_MAX);
	struct probed_text folded = { 0 };

	for (; first < series->frame_count; first++) {
		fold_frames(&folded, series, first);
		if (try_add_pair(text, &(struct probed_label){ "frames", folded.data }))
			break;
	}
	probed_text_free(&folded);
	return !first;
}

static void add_labels(struct probed_text *text, const struct probed_series *series)
{
	bool is_complete = true;

	for (size_t i = 0; i < series->label_count; i++)
		is_complete &= try_add_pair(text, &series->labels[i]);
	if (!add_frames(text, series) || !is_complete)
		probed_text_string(text, TRUNCATION_MARKER);
}

/* Untrusted text comes last, so that an unanchored pattern matches the trusted fields first. */
static void add_body(struct probed_text *text, const struct probed_record *record)
{
	const struct probed_series *const series = record->series;
	const struct probed_label identity[] = {
		{ "probe", series->probe },
		{ "type", probed_type_names[series->type] },
		{ "name", series->name },
		{ "unit", series->unit },
	};

	add_pairs(text, identity, *series->unit ? 4 : 3);
	add_values(text, record);
	add_labels(text, series);
}

void syslog_format_record(struct syslog_format *format, const struct probed_record *record,
			  struct probed_text *text)
{
	const unsigned int severity = record->series->type == PROBED_EVENT ? LOG_WARNING : LOG_INFO;
	struct probed_text *const message = &format->message;

	probed_text_truncate(message, 0);
	add_number(message, "<", format->facility * 8 + severity);
	probed_text_char(message, '>');
	if (format->transport == PROBED_LOCAL)
		add_local_header(message, format, record);
	else
		add_rfc5424_header(message, format, record);
	add_body(message, record);

	if (format->transport == PROBED_TCP) {
		probed_text_number(text, message->length);
		probed_text_char(text, ' ');
	}
	probed_text_bytes(text, message->data, message->length);
	/*
	 * A local socket may be a stream, which needs a delimiter. Datagram servers strip the
	 * newline.
	 */
	if (format->transport == PROBED_LOCAL)
		probed_text_char(text, '\n');
}
