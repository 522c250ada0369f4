// SPDX-License-Identifier: BSD-2-Clause
#include "options/error_list.h"

#include "base/log.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define MAX_ERRORS_SHOWN 50
#define MAX_NAME_COMPARED 64
#define MIN_ABBREVIATION 3

PROBED_PRINTF(3, 0)
static void format_line(struct probed_text *line, const char *location, const char *format,
			va_list args)
{
	if (location)
		probed_text_printf(line, "%s: ", location);
	probed_text_vprintf(line, format, args);
}

void error_list_add(struct error_list *errors, const char *location, const char *format, ...)
{
	AUTO_TEXT struct probed_text line = { 0 };
	va_list args;

	if (errors->count++ > MAX_ERRORS_SHOWN)
		return;
	if (errors->count > MAX_ERRORS_SHOWN) {
		probed_text_string(&errors->lines, "there are more errors, which are not shown\n");
		return;
	}
	va_start(args, format);
	format_line(&line, location, format, args);
	va_end(args);
	probed_text_printable(&errors->lines, line.data);
	probed_text_char(&errors->lines, '\n');
}

void error_list_warn(struct error_list *errors, const char *location, const char *format, ...)
{
	AUTO_TEXT struct probed_text line = { 0 };
	va_list args;

	va_start(args, format);
	format_line(&line, location, format, args);
	va_end(args);
	log_warning("%s", line.data);
	probed_text_string(&errors->warnings, "warning: ");
	probed_text_printable(&errors->warnings, line.data);
	probed_text_char(&errors->warnings, '\n');
}

bool error_list_is_full(const struct error_list *errors)
{
	return errors->count > MAX_ERRORS_SHOWN;
}

void error_list_log(const struct error_list *errors)
{
	for (const char *line = errors->lines.data; line && *line;) {
		const int length = (int)strcspn(line, "\n");

		log_error("%.*s", length, line);
		line += length + 1;
	}
}

void error_list_free(struct error_list *errors)
{
	probed_text_free(&errors->lines);
	probed_text_free(&errors->warnings);
	errors->count = 0;
}

/* Computes the case-insensitive Levenshtein distance. */
static size_t compute_edit_distance(const char *a, const char *b)
{
	const size_t a_length = strnlen(a, MAX_NAME_COMPARED);
	const size_t b_length = strnlen(b, MAX_NAME_COMPARED);
	size_t row[MAX_NAME_COMPARED + 1];

	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 0; i < a_length; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < b_length; j++) {
			const size_t replaced = diagonal + (tolower(a[i]) != tolower(b[j]));

			diagonal = row[j + 1];
			row[j + 1] = MIN(replaced, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[b_length];
}

/*
 * A prefix match costs less than one edit, so "pread" suggests "pread64", not "read" or "preadv".
 */
static size_t measure_distance(const char *name, const char *candidate)
{
	const size_t length = strlen(name);

	if (length < MIN_ABBREVIATION || strncasecmp(name, candidate, length) != 0 ||
	    !candidate[length])
		return SUGGESTION_EDIT_COST * compute_edit_distance(name, candidate);
	return isdigit(candidate[length]) ? 1 : 2;
}

void suggestion_add_candidate(struct suggestion *suggestion, const char *candidate)
{
	const size_t distance = measure_distance(suggestion->input, candidate);

	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
