// SPDX-License-Identifier: BSD-2-Clause
#include "options/values.h"

#include "base/memory.h"
#include "options/address.h"
#include "options/duration.h"
#include "options/syscalls.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const struct option_type {
	const char *description;
	bool repeats;
	size_t size;
} option_types[] = {
	[PROBED_OPTION_BOOL] = { "true or false", false, sizeof(bool) },
	[PROBED_OPTION_NUMBER] = { "a whole number", false, sizeof(uint64_t) },
	[PROBED_OPTION_DURATION] = { "a duration such as \"20ms\"", false, sizeof(uint64_t) },
	[PROBED_OPTION_STRING] = { "a string", false, sizeof(char *) },
	[PROBED_OPTION_STRINGS] = { "a list of strings", true, sizeof(char **) },
	[PROBED_OPTION_CHOICE] = { "one of", false, sizeof(unsigned int) },
	[PROBED_OPTION_CHOICES] = { "any of", true, sizeof(uint64_t) },
	[PROBED_OPTION_SYSCALLS] = { "a list of syscall names", true,
				     sizeof(struct probed_syscall_set) },
	[PROBED_OPTION_ADDRESS] = { "an address", false, sizeof(char *) },
	[PROBED_OPTION_LISTEN] = { "an address", false, sizeof(char *) },
	[PROBED_OPTION_PORTS] = { "a list of port numbers", true, sizeof(struct probed_port_set) },
};

bool option_is_list(const struct probed_option *option)
{
	return option_types[option->type].repeats;
}

size_t option_get_size(const struct probed_option *option)
{
	return option_types[option->type].size;
}

bool option_is_numeric(const struct probed_option *option)
{
	return option->type == PROBED_OPTION_NUMBER || option->type == PROBED_OPTION_PORTS;
}

bool option_is_string(const struct probed_option *option)
{
	return option->type == PROBED_OPTION_STRING || option->type == PROBED_OPTION_ADDRESS ||
	       option->type == PROBED_OPTION_LISTEN;
}

const struct probed_option *option_find(const struct probed_option *options, const char *name)
{
	for (; options->name; options++)
		if (!strcmp(options->name, name))
			return options;
	return NULL;
}

void option_describe_type(const struct probed_option *option, struct probed_text *text)
{
	const char *const unit = option->type == PROBED_OPTION_DURATION ? "ns" : "";

	probed_text_string(text, option_types[option->type].description);
	for (size_t i = 0; option->choices && option->choices[i]; i++)
		probed_text_printf(text, "%s \"%s\"", i ? "," : "", option->choices[i]);
	if (option->min || option->max) {
		probed_text_string(text, option->max ? ", from " : ", at least ");
		probed_text_quantity(text, option->min, unit);
	}
	if (option->max) {
		probed_text_string(text, " to ");
		probed_text_quantity(text, option->max, unit);
	}
}

void option_reject(const struct option_parser *parser, const char *quote, const char *found)
{
	AUTO_TEXT struct probed_text expected = { 0 };

	option_describe_type(parser->option, &expected);
	error_list_add(parser->errors, parser->location, "%s must be %s, not %s%s%s",
		       parser->option->name, expected.data, quote, found, quote);
}

static void parse_bool(const struct option_parser *parser, const char *text)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			parser->value->flag = i % 2;
			return;
		}
	}
	option_reject(parser, "\"", text);
}

static void parse_bounded(const struct option_parser *parser, const char *text)
{
	const struct probed_option *const option = parser->option;
	const bool duration = option->type == PROBED_OPTION_DURATION;
	uint64_t number = strtoull(text, NULL, 10);

	if ((duration ? duration_parse(text, &number) : *text == '-') || number < option->min ||
	    (option->max && number > option->max))
		option_reject(parser, duration ? "\"" : "", text);
	else
		parser->value->number = number;
}

static void parse_choice(const struct option_parser *parser, const char *text)
{
	const char *const *const choices = parser->option->choices;
	struct suggestion suggestion = { .input = text };
	AUTO_TEXT struct probed_text expected = { 0 };

	/* `by` also accepts "pid" and "tid", the labels that "process" and "thread" add. */
	if (!strcmp(parser->option->name, "by"))
		suggestion.input = !strcasecmp(text, "pid")   ? "process"
				   : !strcasecmp(text, "tid") ? "thread"
							      : text;
	for (unsigned int i = 0; choices[i]; i++) {
		suggestion_add_candidate(&suggestion, choices[i]);
		if (suggestion.distance)
			continue;
		if (parser->option->type == PROBED_OPTION_CHOICE)
			parser->value->choice = i;
		else
			parser->value->number |= 1ULL << i;
		return;
	}
	option_describe_type(parser->option, &expected);
	error_list_add(parser->errors, parser->location,
		       "%s must be %s, not \"%s\"; did you mean \"%s\"?", parser->option->name,
		       expected.data, text, suggestion.best);
}

static void parse_syscall(const struct option_parser *parser, const char *text)
{
	const char *nearest;

	if (!syscall_set_add(&parser->value->syscalls, text, &nearest))
		error_list_add(parser->errors, parser->location,
			       "there is no syscall \"%s\"; did you mean \"%s\"?", text, nearest);
}

static void parse_port(const struct option_parser *parser, const char *text)
{
	struct probed_port_set *const ports = &parser->value->ports;
	const long port = strtol(text, NULL, 10);

	if (port < 1 || port > UINT16_MAX)
		option_reject(parser, "", text);
	else if (ports->count == PROBED_MAX_PORTS)
		error_list_add(parser->errors, parser->location, "%s can list at most %d ports",
			       parser->option->name, PROBED_MAX_PORTS);
	else
		ports->members[ports->count++] = port;
}

static void parse_address(const struct option_parser *parser, const char *text)
{
	struct address address;
	const char *const error_message = parser->option->type == PROBED_OPTION_LISTEN
						  ? address_parse_listen(text, &address.endpoint)
						  : address_parse(text, PROBED_UDP, &address);

	if (error_message)
		error_list_add(parser->errors, parser->location, "%s \"%s\": %s",
			       parser->option->name, text, error_message);
	else
		parser->value->string = copy_string(text);
}

void option_parse(const struct option_parser *parser, const char *text)
{
	if (!*text) {
		option_reject(parser, "", "empty");
		return;
	}
	switch (parser->option->type) {
	case PROBED_OPTION_BOOL:
		parse_bool(parser, text);
		break;
	case PROBED_OPTION_NUMBER:
	case PROBED_OPTION_DURATION:
		parse_bounded(parser, text);
		break;
	case PROBED_OPTION_STRING:
		parser->value->string = copy_string(text);
		break;
	case PROBED_OPTION_STRINGS:
		strings_append(&parser->value->strings, copy_string(text));
		break;
	case PROBED_OPTION_CHOICE:
	case PROBED_OPTION_CHOICES:
		parse_choice(parser, text);
		break;
	case PROBED_OPTION_SYSCALLS:
		parse_syscall(parser, text);
		break;
	case PROBED_OPTION_PORTS:
		parse_port(parser, text);
		break;
	case PROBED_OPTION_ADDRESS:
	case PROBED_OPTION_LISTEN:
		parse_address(parser, text);
		break;
	}
}

void values_store(const struct values *values, void *fields)
{
	for (size_t i = 0; values->options[i].name; i++)
		if (values->options[i].field)
			memcpy((char *)fields + values->options[i].field - 1, &values->values[i],
			       option_get_size(&values->options[i]));
}

static bool is_string_list_equal(char *const *a, char *const *b)
{
	if (!a || !b)
		return a == b;
	for (; *a && *b; a++, b++)
		if (strcmp(*a, *b) != 0)
			return false;
	return *a == *b;
}

static bool is_value_equal(const struct probed_option *option, const union value *a,
			   const union value *b)
{
	if (option_is_string(option))
		return is_string_list_equal((char *[]){ a->string, NULL },
					    (char *[]){ b->string, NULL });
	if (option->type == PROBED_OPTION_STRINGS)
		return is_string_list_equal(a->strings, b->strings);
	return !memcmp(a, b, option_get_size(option));
}

bool values_are_equal(const struct values *a, const struct values *b)
{
	for (size_t i = 0; a->options[i].name; i++)
		if (!is_value_equal(&a->options[i], &a->values[i], &b->values[i]) ||
		    (!a->options[i].fallback && a->is_set[i] != b->is_set[i]))
			return false;
	return true;
}

const union value *values_find(const struct values *values, const char *name)
{
	const struct probed_option *const option = option_find(values->options, name);

	return option ? &values->values[option - values->options] : NULL;
}

bool values_is_set(const struct values *values, const char *name)
{
	const struct probed_option *const option = option_find(values->options, name);

	return option && values->is_set[option - values->options];
}

void values_free(struct values *values)
{
	for (size_t i = 0; values->values && values->options[i].name; i++) {
		const union value *const value = &values->values[i];

		if (option_is_string(&values->options[i]))
			free(value->string);
		if (values->options[i].type == PROBED_OPTION_STRINGS)
			strings_free(value->strings);
	}
	free(TAKE(values->values, NULL));
	free(TAKE(values->is_set, NULL));
}
