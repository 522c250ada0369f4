// SPDX-License-Identifier: BSD-2-Clause
#include "config/syntax.h"

#include "base/memory.h"

#include <string.h>

bool syntax_is_in_list(const struct syntax *syntax)
{
	return syntax->depth && syntax->levels[syntax->depth].closing_bracket != '}';
}

bool syntax_is_value_expected(const struct syntax *syntax)
{
	return syntax->last_token &&
	       strchr(syntax_is_in_list(syntax) ? "([," : "=:", syntax->last_token);
}

const char *syntax_check_token(const struct syntax *syntax, char kind)
{
	if (syntax_is_value_expected(syntax))
		return strchr(syntax_is_in_list(syntax) ? "v{[(}])" : "v{[(", kind) ? NULL
										    : "a value";
	if (syntax_is_in_list(syntax))
		return strchr(",}])", kind) ? NULL : "a comma";
	if (syntax->last_token == TOKEN_NAME)
		return strchr("=:", kind) ? NULL : "= and a value";
	if (!syntax->last_token || strchr("{;,", syntax->last_token))
		return strchr("n}])", kind) ? NULL : "a name";
	return strchr(";,n}])", kind) ? NULL : "a semicolon";
}

char *syntax_add_punctuation(struct syntax *syntax, char mark, size_t line)
{
	const char *const bracket = strchr("{}[]()", mark);
	struct syntax_level *const level = &syntax->levels[syntax->depth];

	if (strchr("}])", mark)) {
		if (level->closing_bracket != mark)
			return format_string("this %c has no matching %c", mark, bracket[-1]);
		syntax->depth--;
	} else if (bracket) {
		if (syntax->depth == SYNTAX_MAX_NESTING)
			return format_string("nested deeper than the limit of %d",
					     SYNTAX_MAX_NESTING);
		syntax->levels[++syntax->depth] = (struct syntax_level){ bracket[1], line };
	}
	if (strchr("=:", mark) && ++level->member_count > SYNTAX_MAX_MEMBERS)
		return format_string("more settings in one group than the limit of %d",
				     SYNTAX_MAX_MEMBERS);
	if (strchr("=:,", mark) && ++syntax->value_count > SYNTAX_MAX_VALUES)
		return format_string("more values than the limit of %d", SYNTAX_MAX_VALUES);
	return NULL;
}
