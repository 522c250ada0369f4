/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * statsd has no quoting. These functions encode untrusted text so that distinct inputs remain
 * distinct.
 */
#ifndef STATSD_NAME_H
#define STATSD_NAME_H

#include <probed/text.h>

/*
 * Appends `string`, preserving letters, digits, '-', the characters in `allowed` and most '_'. Any
 * other byte becomes __XX in hexadecimal. The result never contains "___", which is reserved as a
 * delimiter.
 */
void statsd_escape(struct probed_text *text, const char *string, const char *allowed);

/*
 * If the text after offset `start` exceeds `limit` bytes, replaces its tail with a digest of that
 * whole text.
 */
void statsd_shorten(struct probed_text *text, size_t start, size_t limit);

/*
 * Appends `prefix`, substituting `host` for {host}. Returns false if `prefix` is not a valid metric
 * name prefix.
 */
bool statsd_expand_prefix(struct probed_text *text, const char *prefix, const char *host);

#endif
