/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tracks the position in libconfig's grammar, so that an error can name the expected token, and
 * enforces the size limits. libconfig itself reports only "syntax error".
 */
#ifndef CONFIG_SYNTAX_H
#define CONFIG_SYNTAX_H

#include <stdbool.h>
#include <stddef.h>

#define SYNTAX_MAX_VALUES 20000
#define SYNTAX_MAX_MEMBERS 256 /* libconfig's duplicate name check is quadratic */
#define SYNTAX_MAX_NESTING 16

/* Token kinds. The kind of a punctuation token is its character. */
#define TOKEN_NAME 'n'
#define TOKEN_STRING '"'
#define TOKEN_WORD 'v' /* an unquoted value */

/* Zero-initialize this struct before use. */
struct syntax {
	char last_token;
	size_t value_count;
	size_t depth; /* index of the innermost level; levels[0] is the top level */
	struct syntax_level {
		char closing_bracket;
		size_t opening_line, member_count;
	} levels[SYNTAX_MAX_NESTING + 1];
};

bool syntax_is_in_list(const struct syntax *syntax);
bool syntax_is_value_expected(const struct syntax *syntax);

/* Returns NULL if a token of `kind` is valid next, or else a description of the expected token. */
const char *syntax_check_token(const struct syntax *syntax, char kind);

/* Updates the nesting and the counts. Returns NULL, or an error message that the caller frees. */
char *syntax_add_punctuation(struct syntax *syntax, char mark, size_t line);

#endif
