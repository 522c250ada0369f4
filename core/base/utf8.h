/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <probed/text.h>

/* Decodes the first character of `string`. Returns its byte length, or 0 for invalid UTF-8. */
size_t utf8_decode(const char *string, uint32_t *character);

/* Appends `string` to `text`, escaping each invalid UTF-8 byte as \xNN. */
void utf8_escape_invalid(struct probed_text *text, const char *string);

#endif
