// SPDX-License-Identifier: BSD-2-Clause
#include "base/log.h"

#include "base/memory.h"

#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define WRITE_TIMEOUT_MS 100

/* The number of lines dropped since the last successful write to standard error. */
static atomic_uint dropped_lines;

/* journald parses the level from a line's prefix, and adds the program name itself. */
static bool is_journal(void)
{
	return getenv("JOURNAL_STREAM") && !isatty(STDERR_FILENO);
}

static void add_prefix(struct probed_text *line, enum probed_level level)
{
	if (is_journal())
		probed_text_printf(line, "<%d>", level);
	else
		probed_text_string(line, "probed: ");
	if (level == PROBED_WARNING)
		probed_text_string(line, "warning: ");
}

void log_line(enum probed_level level, const char *format, ...)
{
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	AUTO_TEXT struct probed_text message = { 0 }, line = { 0 };
	unsigned int dropped_count;
	va_list args;

	va_start(args, format);
	probed_text_vprintf(&message, format, args);
	va_end(args);

	if (poll(&output, 1, dropped_lines ? 0 : WRITE_TIMEOUT_MS) != 1) {
		dropped_lines++;
		return;
	}
	dropped_count = atomic_exchange(&dropped_lines, 0);
	if (dropped_count) {
		add_prefix(&line, PROBED_WARNING);
		probed_text_printf(&line, "%u log lines were lost: standard error was blocked\n",
				   dropped_count);
	}
	add_prefix(&line, level);
	probed_text_printable(&line, message.data);
	/* A writable pipe accepts PIPE_BUF bytes without blocking. */
	if (line.length >= PIPE_BUF)
		probed_text_truncate(&line, PIPE_BUF - 1);
	probed_text_char(&line, '\n');
	probed_text_write(&line, STDERR_FILENO);
}

void log_fatal(const char *format, ...)
{
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	char line[512];
	size_t length = stpcpy(line, is_journal() ? "<3>" : "probed: ") - line;
	va_list args;

	va_start(args, format);
	vsnprintf(line + length, sizeof(line) - length, format, args);
	va_end(args);
	length = strlen(line);
	line[length++] = '\n';
	if (poll(&output, 1, WRITE_TIMEOUT_MS) != 1 || write(STDERR_FILENO, line, length) < 0)
		dropped_lines++;
}
