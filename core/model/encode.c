// SPDX-License-Identifier: BSD-2-Clause
/* Formats timestamps, quantities and escaped strings for sinks. */
#include "base/memory.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <probed/plugin.h>
#include <string.h>
#include <time.h>

const char *const probed_type_names[] = { "counter", "gauge", "histogram", "event", "stack", NULL };

void probed_text_time(struct probed_text *text, uint64_t time_ns)
{
	/* Cache the last result, because all records of an interval have one timestamp. */
	static _Thread_local struct {
		uint64_t ms;
		char formatted[64];
	} cache;
	const time_t seconds = (time_t)(time_ns / PROBED_SECOND);
	struct tm utc;

	if (time_ns / PROBED_MS == cache.ms && cache.formatted[0]) {
		probed_text_string(text, cache.formatted);
		return;
	}
	const size_t start = text->length;

	cache.ms = time_ns / PROBED_MS;
	strftime(cache.formatted, sizeof(cache.formatted), "%FT%T", gmtime_r(&seconds, &utc));
	probed_text_printf(text, "%s.%03" PRIu64 "Z", cache.formatted, cache.ms % 1000);
	memcpy(cache.formatted, text->data + start, text->length - start + 1);
}

static void append_grouped_digits(struct probed_text *text, uint64_t value)
{
	uint64_t group = 1;

	while (value / group >= 1000)
		group *= 1000;
	probed_text_number(text, value / group);
	while (group /= 1000)
		probed_text_printf(text, ",%03" PRIu64, value / group % 1000);
}

static void append_scaled_value(struct probed_text *text, uint64_t value, double step,
				const char *const *units)
{
	double scaled = (double)value;
	int decimals = 0;

	while (scaled >= 999.5 && units[1]) {
		scaled /= step;
		units++;
		decimals = (scaled < 99.95) + (scaled < 9.995);
	}
	probed_text_printf(text, "%.*f %s", decimals, scaled, *units);
}

void probed_text_quantity(struct probed_text *text, uint64_t value, const char *unit)
{
	if (!strcmp(unit, "ns"))
		append_scaled_value(text, value, 1000, PROBED_NAMES("ns", "µs", "ms", "s"));
	else if (!strcmp(unit, "bytes"))
		append_scaled_value(text, value, 1024,
				    PROBED_NAMES("B", "KiB", "MiB", "GiB", "TiB"));
	else
		append_grouped_digits(text, value);
}

/* Matches control characters, line and paragraph separators, and bidirectional marks. */
static bool is_unprintable(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x061c || c == 0x200e || c == 0x200f ||
	       (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

enum quoting {
	UNQUOTED,
	QUOTED,
	JSON,
};

static void append_escaped_string(struct probed_text *text, const char *string,
				  enum quoting quoting)
{
	const char *plain = string;

	while (*string) {
		uint32_t c = (unsigned char)*string;
		const size_t length = c < 0x80 ? 1 : utf8_decode(string, &c);
		const bool special = quoting != UNQUOTED && (c == '"' || c == '\\');

		if (length && !special && !is_unprintable(c)) {
			string += length;
			continue;
		}
		probed_text_bytes(text, plain, string - plain);
		plain = string + (length ?: 1);
		if (special)
			probed_text_printf(text, "\\%c", *string);
		else if (quoting == JSON)
			probed_text_printf(text, "\\u%04x", length ? c : 0xfffd);
		else
			while (string < plain)
				probed_text_printf(text, "\\x%02x", (unsigned char)*string++);
		string = plain;
	}
	probed_text_bytes(text, plain, string - plain);
}

static void append_quoted_string(struct probed_text *text, const char *string, enum quoting quoting)
{
	probed_text_char(text, '"');
	append_escaped_string(text, string, quoting);
	probed_text_char(text, '"');
}

void probed_text_printable(struct probed_text *text, const char *string)
{
	append_escaped_string(text, string, UNQUOTED);
}

void probed_text_json(struct probed_text *text, const char *string)
{
	append_quoted_string(text, string, JSON);
}

void probed_text_labels(struct probed_text *text, const struct probed_series *series)
{
	for (size_t i = 0; i < series->label_count; i++) {
		const struct probed_label *const label = &series->labels[i];

		probed_text_char(text, ' ');
		probed_text_string(text, label->name);
		probed_text_char(text, '=');
		if (strpbrk(label->value, " =\"\\"))
			append_quoted_string(text, label->value, QUOTED);
		else
			append_escaped_string(text, label->value, UNQUOTED);
	}
}
