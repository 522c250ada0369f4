// SPDX-License-Identifier: BSD-2-Clause
#include "name.h"

#include <sha2.h>
#include <string.h>

#define DIGEST_DIGITS 16
#define DIGEST_DELIMITER "___"
#define HOST_PLACEHOLDER "{host}"

static bool is_plain(char c, const char *allowed)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
	       c == '-' || (c && strchr(allowed, c));
}

/* An underscore is left unescaped unless the next output character would also be an underscore. */
static bool is_unescaped(const char *position, const char *allowed)
{
	return *position == '_' ? !position[1] || is_plain(position[1], allowed)
				: is_plain(*position, allowed);
}

void statsd_escape(struct probed_text *text, const char *string, const char *allowed)
{
	static const char hex[] = "0123456789abcdef";

	for (;;) {
		const char *const start = string;

		while (is_unescaped(string, allowed))
			string++;
		probed_text_bytes(text, start, string - start);
		if (!*string)
			return;

		const unsigned char byte = (unsigned char)*string++;

		probed_text_bytes(text, (char[]){ '_', '_', hex[byte >> 4], hex[byte & 15] }, 4);
	}
}

/*
 * The digest is cryptographic because the text is untrusted: a user could otherwise construct a
 * collision with another series.
 */
void statsd_shorten(struct probed_text *text, size_t start, size_t limit)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];

	if (text->length - start <= limit)
		return;
	SHA256Data((const uint8_t *)text->data + start, text->length - start, digest);
	probed_text_truncate(text, start + limit - strlen(DIGEST_DELIMITER) - DIGEST_DIGITS);
	probed_text_string(text, DIGEST_DELIMITER);
	probed_text_bytes(text, digest, DIGEST_DIGITS);
}

bool statsd_expand_prefix(struct probed_text *text, const char *prefix, const char *host)
{
	if (*prefix == '.' || strstr(prefix, ".."))
		return false;
	probed_text_string(text, "");
	while (*prefix) {
		if (!strncmp(prefix, HOST_PLACEHOLDER, strlen(HOST_PLACEHOLDER))) {
			prefix += strlen(HOST_PLACEHOLDER);
			for (const char *c = host; *c; c++)
				probed_text_bytes(text, is_plain(*c, "") ? c : "_", 1);
		} else if (is_plain(*prefix, "._")) {
			probed_text_char(text, *prefix++);
		} else {
			return false;
		}
	}
	if (text->length && text->data[text->length - 1] != '.')
		probed_text_char(text, '.');
	return true;
}
