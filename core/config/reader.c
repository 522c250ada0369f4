// SPDX-License-Identifier: BSD-2-Clause
#include "config/reader.h"

#include "base/memory.h"

#include <string.h>

static char *format_setting(const config_setting_t *setting)
{
	switch (config_setting_type(setting)) {
	case CONFIG_TYPE_ARRAY:
		return copy_string(config_setting_get_string_elem(setting, 0));
	case CONFIG_TYPE_INT64:
		return format_string("%lld", config_setting_get_int64(setting));
	case CONFIG_TYPE_STRING:
		return copy_string(config_setting_get_string(setting));
	default:
		return copy_string(config_setting_is_group(setting) ? "a group" : "a list");
	}
}

/* Advises quotes only if the quoted word is valid; otherwise reports why it is not. */
static void read_unquoted(const struct option_parser *parser, const char *word)
{
	const size_t earlier_count = parser->errors->count;

	option_parse(parser, word);
	if (parser->option->type != PROBED_OPTION_BOOL && parser->errors->count == earlier_count)
		error_list_add(parser->errors, parser->location,
			       "the value of %s needs quotes: \"%s\"%s", parser->option->name, word,
			       strchr(word, '\\') ? ", with each backslash doubled" : "");
}

static void read_scalar(const struct option_parser *parser, const config_setting_t *setting)
{
	const int type = config_setting_type(setting);
	const int expected_type =
		option_is_numeric(parser->option) ? CONFIG_TYPE_INT64 : CONFIG_TYPE_STRING;
	AUTO_FREE char *text = format_setting(setting);

	if (type == expected_type)
		option_parse(parser, text);
	else if (type == CONFIG_TYPE_ARRAY && expected_type == CONFIG_TYPE_STRING)
		read_unquoted(parser, text);
	else
		option_reject(parser, type == CONFIG_TYPE_STRING ? "\"" : "", text);
}

static void read_setting(struct option_parser *parser, const config_setting_t *setting,
			 const struct parse_context *context)
{
	parser->location = parse_context_get_location(context, setting);
	if (!option_is_list(parser->option) || !config_setting_is_list(setting)) {
		read_scalar(parser, setting);
		return;
	}
	for (int i = 0; i < config_setting_length(setting) && !error_list_is_full(parser->errors);
	     i++)
		read_scalar(parser, config_setting_get_elem(setting, i));
}

const char *parse_context_get_location(const struct parse_context *context,
				       const config_setting_t *setting)
{
	return source_get_location(context->source, config_setting_source_line(setting));
}

void values_read(struct values *values, const struct probed_option *options,
		 const config_setting_t *group, const struct parse_context *context)
{
	size_t count = 0;

	while (options[count].name)
		count++;
	values->options = options;
	values->values = allocate(count, sizeof(union value));
	values->is_set = allocate(count, sizeof(bool));
	for (size_t i = 0; i < count; i++) {
		const config_setting_t *const setting =
			config_setting_get_member(group, options[i].name);
		struct option_parser parser = { &options[i], &values->values[i],
						parse_context_get_location(context, group),
						context->errors };

		values->is_set[i] = setting;
		if (setting)
			read_setting(&parser, setting, context);
		else if (options[i].fallback)
			option_parse(&parser, options[i].fallback);
	}
}
