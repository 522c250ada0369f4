// SPDX-License-Identifier: BSD-2-Clause
#include "options/duration.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <probed/plugin.h>
#include <string.h>

#define MAX_DIGITS 19

static const struct unit {
	uint64_t ns;
	const char *const *names;
} units[] = {
	{ 1, PROBED_NAMES("ns", "nsec") },
	/* U+00B5 is the micro sign, and U+03BC is Greek mu. */
	{ PROBED_US, PROBED_NAMES("us", "usec", "\u00b5s", "\u03bcs") },
	{ PROBED_MS, PROBED_NAMES("ms", "msec") },
	{ PROBED_SECOND, PROBED_NAMES("s", "sec", "second", "seconds") },
	{ 60 * PROBED_SECOND, PROBED_NAMES("m", "min", "minute", "minutes") },
	{ 3600 * PROBED_SECOND, PROBED_NAMES("h", "hour", "hours") },
	{ 86400 * PROBED_SECOND, PROBED_NAMES("d", "day", "days") },
};

/* Also skips U+00A0 and U+202F, which word processors insert between a number and its unit. */
static const char *skip_spaces(const char *text)
{
	for (;;) {
		if (*text == ' ' || *text == '\t')
			text++;
		else if (!strncmp(text, "\u00a0", 2))
			text += 2;
		else if (!strncmp(text, "\u202f", 3))
			text += 3;
		else
			return text;
	}
}

static uint64_t parse_unit(const char **text)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		for (const char *const *name = units[i].names; *name; name++) {
			const size_t length = strlen(*name);

			if (!strncasecmp(*text, *name, length) && !isalpha((*text)[length])) {
				*text += length;
				return units[i].ns;
			}
		}
	}
	return 0;
}

/* Adds one number with its unit to `*ns`. Uses integers, because a double cannot represent 0.1. */
static int parse_term(const char **text, unsigned __int128 *ns)
{
	unsigned __int128 digits = 0, divisor = 1;
	bool in_fraction = false;
	uint64_t unit;
	int count = 0;

	for (; isdigit(**text) || (**text == '.' && !in_fraction); ++*text) {
		if (**text == '.') {
			in_fraction = true;
			continue;
		}
		if (++count > MAX_DIGITS)
			return -ERANGE;
		digits = digits * 10 + (**text - '0');
		divisor *= in_fraction ? 10 : 1;
	}
	*text = skip_spaces(*text);
	unit = parse_unit(text);
	if (!count || !unit)
		return -EINVAL;
	/* Zero often disables a feature, so a duration below 1 ns must not round to zero. */
	if (digits && digits * unit < divisor)
		return -ERANGE;
	*ns += digits * unit / divisor;
	return *ns > INT64_MAX ? -ERANGE : 0;
}

int duration_parse(const char *text, uint64_t *ns)
{
	unsigned __int128 sum = 0;

	/* "0" is the only duration that needs no unit. */
	text = strcmp(text, "0") ? skip_spaces(text) : "0s";
	do {
		const int error = parse_term(&text, &sum);

		if (error)
			return error;
		text = skip_spaces(text);
	} while (*text);
	*ns = sum;
	return 0;
}
