// SPDX-License-Identifier: BSD-2-Clause
#include "config/source.h"

#include "base/memory.h"
#include "base/path.h"
#include "config/lexer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Totals over a file and its includes, for comparison with the limits. */
struct usage {
	size_t byte_count, include_count;
};

/* Returns NULL, or an error message. O_NONBLOCK keeps a FIFO from blocking the daemon. */
static const char *load_file(struct usage *usage, const char *path, struct probed_text *content)
{
	AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;
	char chunk[4096];
	ssize_t length;

	if (fd < 0 || fstat(fd, &status))
		return strerror(errno);
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file";
	do {
		length = read(fd, chunk, sizeof(chunk));
		if (length < 0)
			return strerror(errno);
		usage->byte_count += length;
		if (usage->byte_count > SOURCE_MAX_BYTES)
			return "the configuration is larger than the limit of 1 MiB";
		probed_text_bytes(content, chunk, length);
	} while (length);
	return NULL;
}

// NOLINTBEGIN(misc-no-recursion): bounded by SOURCE_MAX_INCLUDE_DEPTH
static bool read_file(const struct lexer *parent, const char *path, int depth, struct usage *usage);

/* Reads the lexer's text and the files that it includes. */
static bool read_text(struct lexer *lexer, int depth, struct usage *usage)
{
	for (;;) {
		AUTO_FREE char *name = NULL, *path = NULL;

		if (!lexer_read_tokens(lexer, &name))
			return false;
		if (!name)
			return true;
		if (depth == SOURCE_MAX_INCLUDE_DEPTH)
			return lexer_report_error(
				lexer,
				"@include is nested deeper than %d; does a file include itself?",
				SOURCE_MAX_INCLUDE_DEPTH);
		if (++usage->include_count > SOURCE_MAX_FILES)
			return lexer_report_error(lexer, "more included files than the limit of %d",
						  SOURCE_MAX_FILES);
		path = path_resolve_relative(lexer->file_name, name);
		if (!read_file(lexer, path, depth + 1, usage))
			return false;
	}
}

static bool read_file(const struct lexer *parent, const char *path, int depth, struct usage *usage)
{
	AUTO_TEXT struct probed_text content = { 0 };
	const char *const error_message = load_file(usage, path, &content);
	struct lexer lexer = { parent->source, parent->syntax, parent->errors, path,
			       content.data,   .line = 1,      .is_file = true };

	if (error_message)
		return lexer_report_error(parent, "cannot %s %s: %s", depth ? "include" : "read",
					  path, error_message);
	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): strerror() is never NULL. */
	if (strlen(content.data) == content.length)
		return read_text(&lexer, depth, usage);
	lexer_skip_to_end(&lexer);
	return lexer_report_error(&lexer,
				  "a NUL byte: the file is UTF-16 or not text; save it as UTF-8");
}
// NOLINTEND(misc-no-recursion)

static bool check_end_of_input(const struct source *source, const struct syntax *syntax,
			       struct error_list *errors)
{
	const struct syntax_level *const level = &syntax->levels[syntax->depth];
	const char *const expected = syntax_check_token(syntax, TOKEN_NAME);

	if (syntax->depth)
		error_list_add(errors, source_get_location(source, level->opening_line),
			       "the bracket on this line is never closed with %c",
			       level->closing_bracket);
	else if (expected)
		error_list_add(errors, source_get_location(source, source->line_count),
			       "syntax error: expected %s before the end", expected);
	return !syntax->depth && !expected;
}

bool source_read(struct source *source, const char *path, const char *text,
		 struct error_list *errors)
{
	struct syntax syntax = { 0 };
	struct usage usage = { 0 };
	struct lexer lexer = { source, &syntax, errors, text ? path : NULL, text, .line = 1 };

	if (text ? !read_text(&lexer, 0, &usage) : !read_file(&lexer, path, 0, &usage))
		return false;
	probed_text_char(&source->text, '\n');
	return check_end_of_input(source, &syntax, errors);
}

const char *source_get_location(const struct source *source, unsigned int line)
{
	if (!line || !source->line_count)
		return NULL;
	return source->locations[MIN(line, source->line_count) - 1];
}

void source_free(struct source *source)
{
	for (size_t i = 0; i < source->line_count; i++)
		free(source->locations[i]);
	free(source->locations);
	probed_text_free(&source->text);
}
