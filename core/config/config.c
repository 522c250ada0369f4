// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include "base/memory.h"
#include "base/path.h"
#include "config/group.h"
#include "options/address.h"
#include "plugin/search.h"

static const char *const section_names[] = {
	[PROBED_KIND_PROBE] = "probes",
	[PROBED_KIND_SINK] = "sinks",
};

static const struct probed_option sections[] = { { .name = "probes" }, { .name = "sinks" }, { 0 } };

static char **list_plugin_dirs(const char *const *plugin_path, const char *config_name)
{
	char **dirs = NULL;

	for (const char *const *dir = plugin_path; dir && *dir; dir++)
		strings_append(&dirs, path_resolve_relative(config_name, *dir));
	search_add_default_dirs(&dirs);
	return dirs;
}

/* Parses the next listen address of `instance`, starting at option index `*next`. */
static bool get_next_listener(const struct probed_instance *instance, size_t *next,
			      union endpoint *endpoint)
{
	const struct values *const own = &instance->plugin_values;

	while (own->options[*next].name) {
		const size_t i = (*next)++;

		if (own->options[i].type == PROBED_OPTION_LISTEN && own->values[i].string)
			return !address_parse_listen(own->values[i].string, endpoint);
	}
	return false;
}

/*
 * Instances share a listener so that a reload can replace one with another. Two concurrent
 * instances would each accept only some of the connections.
 */
static void reject_shared_listeners(const struct config *config,
				    const struct probed_instance *instance,
				    struct error_list *errors)
{
	union endpoint endpoint, other_endpoint;

	for (size_t i = 0; get_next_listener(instance, &i, &endpoint);)
		for (size_t other = 0; other < config->instance_count; other++)
			for (size_t j = 0;
			     get_next_listener(config->instances[other], &j, &other_endpoint);)
				if (endpoint_overlaps(&endpoint, &other_endpoint))
					error_list_add(
						errors, instance->location,
						"%s needs another address: %s already listens on it",
						instance->name, config->instances[other]->name);
}

static void read_section(struct config *config, enum probed_kind kind, const config_setting_t *root,
			 const struct parse_context *context)
{
	const config_setting_t *const section =
		config_setting_get_member(root, section_names[kind]);

	if (section && !config_setting_is_group(section)) {
		error_list_add(context->errors, parse_context_get_location(context, section),
			       "%s must be a group: %s = { NAME = { }; };", section_names[kind],
			       section_names[kind]);
		return;
	}
	for (int i = 0; section && i < config_setting_length(section); i++) {
		config_setting_t *const group = config_setting_get_elem(section, i);
		struct probed_instance *const instance =
			group_read_instance(group, kind, config->plugin_dirs, context);

		if (!instance)
			continue;
		reject_shared_listeners(config, instance, context->errors);
		config->instances[config->instance_count++] = instance;
	}
}

static void add_default_sink(config_setting_t *root)
{
	const char *const name = section_names[PROBED_KIND_SINK];
	config_setting_t *const sinks =
		config_setting_get_member(root, name)
			?: check_allocation(config_setting_add(root, name, CONFIG_TYPE_GROUP));

	if (config_setting_is_group(sinks) && !config_setting_length(sinks))
		check_allocation(config_setting_add(sinks, DEFAULT_SINK, CONFIG_TYPE_GROUP));
}

static bool check_instance_count(const config_setting_t *root, const struct parse_context *context)
{
	int count = 0;

	for (int kind = PROBED_KIND_PROBE; kind <= PROBED_KIND_SINK; kind++) {
		const config_setting_t *const section =
			config_setting_get_member(root, section_names[kind]);

		count += section && config_setting_is_group(section)
				 ? config_setting_length(section)
				 : 0;
		if (count > CONFIG_MAX_INSTANCES) {
			error_list_add(
				context->errors, parse_context_get_location(context, section),
				"more probes and sinks than the limit of %d", CONFIG_MAX_INSTANCES);
			return false;
		}
	}
	return true;
}

static struct config *read_tree(config_setting_t *root, const char *name, bool is_globals_only,
				const struct parse_context *context)
{
	struct config *const config = allocate(1, sizeof(*config));

	group_reject_unknown_keys(root, daemon_option_table, sections, NULL, context);
	overrides_apply(context->overrides, root, daemon_option_table, NULL);
	values_read(&config->values, daemon_option_table, root, context);
	values_store(&config->values, &config->options);
	config->plugin_dirs = list_plugin_dirs(config->options.plugin_path, name);
	if (config->options.control_socket)
		config->control_socket =
			path_resolve_relative(name, config->options.control_socket);
	add_default_sink(root);
	if (!is_globals_only && check_instance_count(root, context)) {
		read_section(config, PROBED_KIND_PROBE, root, context);
		read_section(config, PROBED_KIND_SINK, root, context);
		if (!context->errors->count)
			overrides_reject_unused(context->overrides, context->errors);
	}
	return config;
}

static struct config *load_config(const struct config_source *input, bool is_globals_only,
				  struct error_list *errors)
{
	AUTO(source_free) struct source source = { 0 };
	const struct parse_context context = { &source, errors, input->overrides };
	const size_t initial_error_count = errors->count;
	AUTO_CONFIG struct config *config = NULL;
	config_t tree;

	if (!source_read(&source, input->name, input->text, errors))
		return NULL;
	config_init(&tree);
	if (config_read_string(&tree, source.text.data))
		config = read_tree(config_root_setting(&tree), input->name, is_globals_only,
				   &context);
	else
		error_list_add(errors, source_get_location(&source, config_error_line(&tree)), "%s",
			       config_error_text(&tree));
	config_destroy(&tree);
	return errors->count == initial_error_count ? TAKE(config, NULL) : NULL;
}

struct config *config_load(const struct config_source *input, struct error_list *errors)
{
	return load_config(input, false, errors);
}

struct config *config_load_global_options(const struct config_source *input,
					  struct error_list *errors)
{
	return load_config(input, true, errors);
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < config->instance_count; i++)
		instance_free(config->instances[i]);
	strings_free(config->plugin_dirs);
	free(config->control_socket);
	values_free(&config->values);
	free(config);
}
