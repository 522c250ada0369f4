// SPDX-License-Identifier: BSD-2-Clause
/* struct probed_text, a growable string buffer. */
#include "base/memory.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

/* Ensures capacity for `length` more bytes and a NUL. Returns the end of `text`. */
static char *reserve_bytes(struct probed_text *text, size_t length)
{
	if (text->capacity - text->length <= length) {
		text->capacity = 2 * text->capacity + length + 64;
		text->data = reallocate(text->data, text->capacity, 1);
	}
	return text->data + text->length;
}

void probed_text_free(struct probed_text *text)
{
	free(text->data);
	*text = (struct probed_text){ 0 };
}

void probed_text_truncate(struct probed_text *text, size_t length)
{
	if (length < text->length)
		text->length = length;
	*reserve_bytes(text, 0) = '\0';
}

void *probed_text_extend(struct probed_text *text, size_t length)
{
	char *const end = reserve_bytes(text, length);

	end[length] = '\0';
	text->length += length;
	return end;
}

void probed_text_bytes(struct probed_text *text, const void *bytes, size_t length)
{
	void *const end = probed_text_extend(text, length);

	if (length)
		memcpy(end, bytes, length);
}

void probed_text_char(struct probed_text *text, char c)
{
	char *const end = reserve_bytes(text, 1);

	end[0] = c;
	end[1] = '\0';
	text->length++;
}

void probed_text_string(struct probed_text *text, const char *string)
{
	probed_text_bytes(text, string, strlen(string));
}

/* Sink output is mostly numbers, and printf() formats them five times slower than this loop. */
void probed_text_number(struct probed_text *text, uint64_t number)
{
	char digits[20];
	size_t first = sizeof(digits);

	do
		digits[--first] = (char)('0' + number % 10);
	while (number /= 10);
	probed_text_bytes(text, digits + first, sizeof(digits) - first);
}

void probed_text_vprintf(struct probed_text *text, const char *format, va_list args)
{
	char *const end = reserve_bytes(text, 0);
	const size_t available = text->capacity - text->length;
	va_list args_copy;
	size_t length;

	va_copy(args_copy, args);
	length = vsnprintf(end, available, format, args);
	if (length >= available)
		vsnprintf(reserve_bytes(text, length), length + 1, format, args_copy);
	va_end(args_copy);
	text->length += length;
}

void probed_text_printf(struct probed_text *text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	probed_text_vprintf(text, format, args);
	va_end(args);
}

static int write_all(const struct probed_text *text, int fd, size_t *offset)
{
	struct pollfd output = { .fd = fd, .events = POLLOUT };

	while (*offset < text->length) {
		const ssize_t written = write(fd, text->data + *offset, text->length - *offset);

		if (written >= 0)
			*offset += written;
		else if (errno != EAGAIN || poll(&output, 1, -1) < 0)
			return -errno;
	}
	return 0;
}

int probed_text_write(const struct probed_text *text, int fd)
{
	return write_all(text, fd, &(size_t){ 0 });
}

int probed_text_flush(struct probed_text *text, int fd)
{
	size_t offset = 0;
	const int error = write_all(text, fd, &offset);

	if (offset)
		memmove(text->data, text->data + offset, text->length - offset);
	probed_text_truncate(text, text->length - offset);
	return error;
}
