/* SPDX-License-Identifier: BSD-2-Clause */
/* Validates the tokens of one config file, and appends them to a source in normalized form. */
#ifndef CONFIG_LEXER_H
#define CONFIG_LEXER_H

#include "config/source.h"
#include "config/syntax.h"

struct lexer {
	/* Shared by a file and the files that it includes. */
	struct source *source;
	struct syntax *syntax;
	struct error_list *errors;

	const char *file_name; /* prefix of error messages, or NULL */
	const char *cursor;
	unsigned int line;
	unsigned int emitted_line; /* the `line` of the last token, or 0 */
	bool is_file;		   /* only lines from files get an entry in `source->locations` */
};

/*
 * Reads to the end of the text, or through the next @include. In that case sets `*include_name`,
 * which the caller frees. On failure, adds to the error list and returns false.
 */
bool lexer_read_tokens(struct lexer *lexer, char **include_name);

/* Advances to the first NUL byte, counting lines. */
void lexer_skip_to_end(struct lexer *lexer);

/* Adds an error at the current line, and returns false. */
PROBED_PRINTF(2, 3) bool lexer_report_error(const struct lexer *lexer, const char *format, ...);

#endif
