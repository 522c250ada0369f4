// SPDX-License-Identifier: BSD-2-Clause
#include "config/lexer.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BLANKS " \t\f\v"
#define PUNCTUATION "{}[]()=:;,"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static char *format_location(const struct lexer *lexer)
{
	return lexer->file_name ? format_string("%s:%u", lexer->file_name, lexer->line) : NULL;
}

bool lexer_report_error(const struct lexer *lexer, const char *format, ...)
{
	AUTO_FREE char *location = format_location(lexer);
	AUTO_TEXT struct probed_text message = { 0 };
	va_list args;

	va_start(args, format);
	probed_text_vprintf(&message, format, args);
	va_end(args);
	error_list_add(lexer->errors, location, "%s", message.data);
	return false;
}

/* Starts a new output line for each input line that has a token, and records its location. */
static void emit_token(struct lexer *lexer, char kind, const char *token, size_t length)
{
	struct source *const source = lexer->source;

	if (TAKE(lexer->emitted_line, lexer->line) != lexer->line) {
		if (source->line_count)
			probed_text_char(&source->text, '\n');
		source->locations =
			reallocate(source->locations, source->line_count + 1, sizeof(char *));
		source->locations[source->line_count++] =
			lexer->is_file ? format_location(lexer) : NULL;
	}
	probed_text_char(&source->text, ' ');
	probed_text_bytes(&source->text, token, length);
	lexer->syntax->last_token = kind;
}

static bool skip_prefix(struct lexer *lexer, const char *prefix)
{
	const size_t length = strlen(prefix);

	if (strncmp(lexer->cursor, prefix, length) != 0)
		return false;
	lexer->cursor += length;
	return true;
}

static bool skip_newline(struct lexer *lexer)
{
	if (!skip_prefix(lexer, "\r\n") && !skip_prefix(lexer, "\n") && !skip_prefix(lexer, "\r"))
		return false;
	lexer->line++;
	return true;
}

/* Byte order marks, no-break spaces and zero-width spaces count as whitespace. */
static bool skip_blank(struct lexer *lexer)
{
	const size_t blanks = strspn(lexer->cursor, BLANKS);

	lexer->cursor += blanks;
	return blanks || skip_prefix(lexer, "\ufeff") || skip_prefix(lexer, "\u00a0") ||
	       skip_prefix(lexer, "\u200b");
}

static bool skip_block_comment(struct lexer *lexer)
{
	if (!strstr(lexer->cursor, "*/"))
		return lexer_report_error(lexer, "this comment is never closed; end it with */");
	while (!skip_prefix(lexer, "*/"))
		if (!skip_newline(lexer))
			lexer->cursor++;
	return true;
}

void lexer_skip_to_end(struct lexer *lexer)
{
	while (*lexer->cursor)
		if (!skip_newline(lexer))
			lexer->cursor++;
}

static bool skip_escape(struct lexer *lexer)
{
	const char *const escape = lexer->cursor;

	if (escape[1] && strchr("\\\"fnrt", escape[1])) {
		lexer->cursor += 2;
		return true;
	}
	if (escape[1] != 'x' || !isxdigit(escape[2]) || !isxdigit(escape[3]))
		return lexer_report_error(lexer, "unknown escape \\%.1s; write a backslash as \\\\",
					  escape + 1);
	return skip_prefix(lexer, "\\x00") ? lexer_report_error(lexer, "a string cannot hold \\x00")
					   : skip_prefix(lexer, "\\x");
}

static bool check_token(const struct lexer *lexer, char kind, const char *token)
{
	const char *const expected = syntax_check_token(lexer->syntax, kind);

	return !expected ||
	       lexer_report_error(lexer, "syntax error: expected %s before %s", expected, token);
}

static bool read_string(struct lexer *lexer)
{
	const char *const start = lexer->cursor++;

	if (lexer->syntax->last_token == TOKEN_STRING && syntax_is_in_list(lexer->syntax))
		return lexer_report_error(lexer, "a comma is missing between two strings");
	/* libconfig concatenates adjacent strings, which on one line is probably a typo. */
	if (lexer->syntax->last_token == TOKEN_STRING && lexer->emitted_line == lexer->line)
		return lexer_report_error(lexer,
					  "two strings in a row; write one, or a list with commas");
	while (!skip_prefix(lexer, "\"")) {
		if (strchr("\r\n", *lexer->cursor))
			return lexer_report_error(
				lexer,
				"this string is not closed on its line; look for a missing or stray \"");
		if (*lexer->cursor != '\\')
			lexer->cursor++;
		else if (!skip_escape(lexer))
			return false;
	}
	/* libconfig leaks the memory of a string that causes a syntax error. */
	if (lexer->syntax->last_token != TOKEN_STRING && !syntax_is_value_expected(lexer->syntax))
		return lexer_report_error(
			lexer, "this string is out of place; look for a missing = or comma");
	emit_token(lexer, TOKEN_STRING, start, lexer->cursor - start);
	return true;
}

/* Emits `word` as an array, so that the option's parser can give type-specific advice. */
static bool read_unquoted(struct lexer *lexer, const char *word)
{
	struct probed_text *const text = &lexer->source->text;

	emit_token(lexer, TOKEN_WORD, "[\"", 2);
	for (const char *c = word; *c; c++)
		probed_text_printf(text, "\\x%02x", (unsigned char)*c);
	probed_text_string(text, "\"]");
	return true;
}

/* Appends L to integers, because libconfig otherwise truncates them to 32 bits. */
static bool read_value(struct lexer *lexer, const char *word)
{
	const char *const digits = word + strspn(word, "+-");
	const bool hex = !strncasecmp(digits, "0x", 2);
	char *end;

	errno = 0;
	(void)strtoll(word, &end, hex ? 16 : 10);
	if (end == word || (*end && strcmp(end, "L") != 0 && strcmp(end, "LL") != 0))
		return read_unquoted(lexer, word);
	if (errno)
		return lexer_report_error(lexer, "%s is too large a number", word);
	if (digits[0] == '0' && isdigit(digits[1]))
		return lexer_report_error(
			lexer, "%s could be octal or decimal; drop the leading zero", word);
	emit_token(lexer, TOKEN_WORD, word, end - word);
	probed_text_char(&lexer->source->text, 'L');
	return true;
}

/* libconfig reports an invalid name only as "syntax error". */
static bool read_name(struct lexer *lexer, const char *word)
{
	if (!strchr(LETTERS, word[0]) || word[strspn(word, LETTERS "0123456789-_")])
		return lexer_report_error(
			lexer, "%s is not a name; use a letter, then letters, digits, - and _",
			word);
	emit_token(lexer, TOKEN_NAME, word, strlen(word));
	return true;
}

/* A comment or a no-break space may follow a word without whitespace. */
static bool is_word_end(const char *text)
{
	return strchr(BLANKS PUNCTUATION "\r\n\"#", *text) || !strncmp(text, "//", 2) ||
	       !strncmp(text, "/*", 2) || !strncmp(text, "\u00a0", 2);
}

static bool read_word(struct lexer *lexer)
{
	const char *const start = lexer->cursor;
	AUTO_FREE char *word = NULL;

	/* A colon cannot follow a value, so a colon here belongs to an unquoted address. */
	while (!is_word_end(lexer->cursor) ||
	       (*lexer->cursor == ':' && syntax_is_value_expected(lexer->syntax)))
		if (!skip_prefix(lexer, "://"))
			lexer->cursor++;
	word = check_allocation(strndup(start, lexer->cursor - start));
	if (word[0] == '\'' || strstr(word, "\u201c") || strstr(word, "\u2018"))
		return lexer_report_error(
			lexer, "%s has the wrong kind of quotes; use straight double ones: \"",
			word);
	if (word[0] == '@')
		return lexer_report_error(lexer, "unknown directive %s; there is only @include",
					  word);
	if (!syntax_is_value_expected(lexer->syntax) && !syntax_is_in_list(lexer->syntax))
		return check_token(lexer, TOKEN_NAME, word) && read_name(lexer, word);
	if (!check_token(lexer, TOKEN_WORD, word))
		return false;
	if (!syntax_is_in_list(lexer->syntax) &&
	    lexer->cursor[strspn(lexer->cursor, BLANKS)] == '=')
		return lexer_report_error(lexer, "the setting before %s has no value", word);
	return read_value(lexer, word);
}

/* Rewrites arrays as lists, which may mix types, and removes trailing commas. */
static bool read_punctuation(struct lexer *lexer)
{
	struct probed_text *const text = &lexer->source->text;
	const char mark = *lexer->cursor++;
	AUTO_FREE char *error_message = NULL;

	if (!check_token(lexer, mark, (char[]){ mark, '\0' }))
		return false;
	if (strchr("}])", mark) && lexer->syntax->last_token == ',')
		probed_text_truncate(text, text->length - 1);
	emit_token(lexer, mark, mark == '[' ? "(" : mark == ']' ? ")" : &mark, 1);
	error_message = syntax_add_punctuation(lexer->syntax, mark, lexer->source->line_count);
	return !error_message || lexer_report_error(lexer, "%s", error_message);
}

static bool read_include(struct lexer *lexer, char **name)
{
	while (skip_blank(lexer))
		;
	if (!skip_prefix(lexer, "\""))
		return lexer_report_error(lexer, "@include needs a file name in quotes");
	*name = check_allocation(strndup(lexer->cursor, strcspn(lexer->cursor, "\"\r\n")));
	lexer->cursor += strlen(*name);
	if (!skip_prefix(lexer, "\""))
		return lexer_report_error(lexer, "the file name after @include is not closed");
	skip_prefix(lexer, ";");
	lexer->emitted_line = 0;
	return true;
}

static bool read_token(struct lexer *lexer)
{
	if (skip_blank(lexer) || skip_newline(lexer))
		return true;
	if (skip_prefix(lexer, "#") || skip_prefix(lexer, "//")) {
		lexer->cursor += strcspn(lexer->cursor, "\r\n");
		return true;
	}
	if (skip_prefix(lexer, "/*"))
		return skip_block_comment(lexer);
	if (*lexer->cursor == '"')
		return read_string(lexer);
	return strchr(PUNCTUATION, *lexer->cursor) ? read_punctuation(lexer) : read_word(lexer);
}

bool lexer_read_tokens(struct lexer *lexer, char **include_name)
{
	while (*lexer->cursor) {
		if (skip_prefix(lexer, "@include"))
			return read_include(lexer, include_name);
		if (!read_token(lexer))
			return false;
	}
	return true;
}
