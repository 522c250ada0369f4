// SPDX-License-Identifier: BSD-2-Clause
#include "base/utf8.h"

#include <string.h>
#include <unistr.h>

size_t utf8_decode(const char *string, uint32_t *character)
{
	const int length = u8_strmbtouc(character, (const uint8_t *)string);

	return length > 0 ? length : 0;
}

void utf8_escape_invalid(struct probed_text *text, const char *string)
{
	const char *const end = string + strlen(string);
	const char *invalid;

	while ((invalid = (const char *)u8_check((const uint8_t *)string, end - string))) {
		probed_text_bytes(text, string, invalid - string);
		probed_text_printf(text, "\\x%02x", (unsigned char)*invalid);
		string = invalid + 1;
	}
	probed_text_bytes(text, string, end - string);
}
