/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A growable string buffer, and the encodings that several outputs share. Any thread may call these
 * functions.
 */
#ifndef PROBED_TEXT_H
#define PROBED_TEXT_H

#include <probed/record.h>
#include <stdarg.h>

/*
 * Zero-initialize this struct before use. After any call except probed_text_free(), `data` is
 * NUL-terminated.
 */
struct probed_text {
	char *data;
	size_t length;
	size_t capacity;
};

PROBED_API void probed_text_free(struct probed_text *text);
PROBED_API void probed_text_truncate(struct probed_text *text, size_t length);

/*
 * Appends `length` uninitialized bytes and returns their address, which is valid until the next
 * call.
 */
PROBED_API void *probed_text_extend(struct probed_text *text, size_t length);

/* The functions below append to `text`. */
PROBED_API void probed_text_bytes(struct probed_text *text, const void *bytes, size_t length);
PROBED_API void probed_text_char(struct probed_text *text, char c);
PROBED_API void probed_text_string(struct probed_text *text, const char *string);
PROBED_API void probed_text_number(struct probed_text *text, uint64_t number);
PROBED_API PROBED_PRINTF(2, 3) void probed_text_printf(struct probed_text *text, const char *format,
						       ...);
PROBED_API PROBED_PRINTF(2, 0) void probed_text_vprintf(struct probed_text *text,
							const char *format, va_list args);

/* Appends `time_ns` as RFC 3339 in UTC with milliseconds: 2027-01-02T10:00:10.000Z. */
PROBED_API void probed_text_time(struct probed_text *text, uint64_t time_ns);

/*
 * Appends a human-readable `value`: "1.25 ms" for unit "ns", "4.00 KiB" for "bytes", and otherwise
 * "1,250".
 */
PROBED_API void probed_text_quantity(struct probed_text *text, uint64_t value, const char *unit);

/* These functions append the name of a probed_syscall() word, or of a signal (SIGUSR1, SIGRT37). */
PROBED_API void probed_text_syscall(struct probed_text *text, uint64_t word);
PROBED_API void probed_text_signal(struct probed_text *text, unsigned int number);

/*
 * Appends `string`, escaping control, line separator and bidirectional formatting characters as
 * \xNN.
 */
PROBED_API void probed_text_printable(struct probed_text *text, const char *string);

/* Appends `string` as a quoted JSON string that is also safe to print on a terminal. */
PROBED_API void probed_text_json(struct probed_text *text, const char *string);

/* Appends the labels of `series` as a JSON object: {"name":"value",...} */
PROBED_API void probed_text_json_labels(struct probed_text *text,
					const struct probed_series *series);

/* Appends the buckets of `histogram` as a JSON array: [[upper bound,count],...] */
PROBED_API void probed_text_json_buckets(struct probed_text *text,
					 const struct probed_histogram *histogram);

/* Appends each label as ` name=value`, escaped for a terminal and quoted if necessary. */
PROBED_API void probed_text_labels(struct probed_text *text, const struct probed_series *series);

/*
 * Writes all of `text` to `fd`. Returns 0 or a negative errno, which is -EINTR if the sink's stop
 * timeout has expired.
 */
PROBED_API int probed_text_write(const struct probed_text *text, int fd);

/*
 * Like probed_text_write(), but removes the written bytes from `text`, so only unwritten bytes
 * remain after a failure.
 */
PROBED_API int probed_text_flush(struct probed_text *text, int fd);

#endif
