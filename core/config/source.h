/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preprocesses a config file and its includes into one text that libconfig parses correctly.
 * Unassisted, libconfig truncates large numbers, ignores the input after an unclosed comment or
 * string, concatenates strings that lack a comma, resolves includes against the working directory,
 * and calls exit() if an include is a directory.
 *
 * In the output, every array is rewritten as a list and every integer has 64 bits. Any other
 * unquoted value, including `true`, becomes an array with the word as its only string.
 */
#ifndef CONFIG_SOURCE_H
#define CONFIG_SOURCE_H

#include "options/error_list.h"

#define SOURCE_MAX_BYTES (1 << 20)
#define SOURCE_MAX_INCLUDE_DEPTH 10
#define SOURCE_MAX_FILES 1024

/* Zero-initialize this struct before use. */
struct source {
	struct probed_text text;
	char **locations; /* "FILE:LINE" per line of `text`; NULL if not from a file */
	size_t line_count;
};

/* Reads `text`, or the file `path` if `text` is NULL. On failure, adds an error and returns false.
 */
bool source_read(struct source *source, const char *path, const char *text,
		 struct error_list *errors);

/* Returns the location of the 1-based `line` of `source->text`, or NULL. */
const char *source_get_location(const struct source *source, unsigned int line);

void source_free(struct source *source);

#endif
