/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <probed/plugin.h>

/* Writes one escaped line to standard error. Thread-safe. Drops the line if output is blocked. */
PROBED_PRINTF(2, 3) void log_line(enum probed_level level, const char *format, ...);

/* Writes an error line without allocating or locking, for use after a crash or a hang. */
PROBED_PRINTF(1, 2) void log_fatal(const char *format, ...);

#define log_error(...) log_line(PROBED_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(PROBED_WARNING, __VA_ARGS__)
#define log_info(...) log_line(PROBED_INFO, __VA_ARGS__)

#endif
