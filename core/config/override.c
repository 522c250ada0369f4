// SPDX-License-Identifier: BSD-2-Clause
#include "config/override.h"

#include "base/memory.h"
#include "options/values.h"

#include <errno.h>
#include <string.h>

/* If `text` does not parse as the option's type, stores a string for validation to reject. */
static void add_value(config_setting_t *parent, const struct probed_option *option,
		      const char *text)
{
	long long number;
	char *end;

	errno = 0;
	number = strtoll(text, &end, 10);
	/* libconfig ignores the name of a list's element. */
	if (option_is_numeric(option) && end > text && !*end && errno != ERANGE)
		config_setting_set_int64(
			config_setting_add(parent, option->name, CONFIG_TYPE_INT64), number);
	else
		config_setting_set_string(
			config_setting_add(parent, option->name, CONFIG_TYPE_STRING), text);
}

static void set_scalar(config_setting_t *group, const struct probed_option *option,
		       const char *text)
{
	config_setting_remove(group, option->name);
	add_value(group, option, text);
}

/* Repeated overrides of one list append to it, but replace a list from the config text. */
static void extend_list(config_setting_t *group, const struct probed_option *option,
			const char *text)
{
	config_setting_t *list = config_setting_get_member(group, option->name);
	AUTO_FREE char *copy = copy_string(text);
	char *rest = copy;

	if (!list || config_setting_source_line(list)) {
		config_setting_remove(group, option->name);
		list = check_allocation(config_setting_add(group, option->name, CONFIG_TYPE_LIST));
	}
	for (const char *element; (element = strsep(&rest, ","));)
		add_value(list, option, element);
}

/* Returns the option name in `override->key`, or NULL if its prefix names another group. */
static const char *get_key_for_group(const struct override *override, const config_setting_t *group)
{
	const char *const dot = strchr(override->key, '.');
	const char *const name = config_setting_name(group);

	if (!dot)
		return override->key;
	if (name && !strncmp(name, override->key, dot - override->key) &&
	    !name[dot - override->key])
		return dot + 1;
	return NULL;
}

static void update_nearest_name(struct override *override, const char *key,
				const struct probed_option *options,
				const struct probed_plugin *plugin)
{
	struct suggestion nearest = { key, *override->nearest ? override->nearest : NULL,
				      override->distance };

	common_suggest_option(&nearest, options, plugin);
	if (nearest.best && nearest.best != override->nearest)
		snprintf(override->nearest, sizeof(override->nearest), "%s", nearest.best);
	override->distance = nearest.distance;
}

void overrides_apply(struct override *overrides, config_setting_t *group,
		     const struct probed_option *options, const struct probed_plugin *plugin)
{
	for (struct override *override = overrides; override && override->key; override++) {
		const char *const key = get_key_for_group(override, group);
		const struct probed_option *const option = key ? option_find(options, key) : NULL;

		if (key)
			update_nearest_name(override, key, options, plugin);
		if (!option || (plugin && common_check_option_support(plugin, key)))
			continue;
		if (option_is_list(option))
			extend_list(group, option, override->value);
		else
			set_scalar(group, option, override->value);
		override->is_used = true;
	}
}

void overrides_reject_unused(const struct override *overrides, struct error_list *errors)
{
	for (const struct override *override = overrides; override && override->key; override++) {
		if (override->is_used || override->optional)
			continue;
		if (option_find(common_get_option_table(PROBED_KIND_PROBE), override->key))
			error_list_add(errors, NULL, "none of these probes supports \"%s\"",
				       override->key);
		else if (*override->nearest)
			error_list_add(errors, NULL, "unknown option \"%s\"; did you mean \"%s\"?",
				       override->key, override->nearest);
		else
			error_list_add(errors, NULL, "\"%s\" names no probe or sink of this run",
				       override->key);
	}
}
