// SPDX-License-Identifier: BSD-2-Clause
/* The `list` and `describe` commands, which print plugin descriptors. */
#include "base/log.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "config/config.h"
#include "model/self_metrics.h"
#include "plugin/search.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

struct config *command_load_global_options(const struct arguments *arguments)
{
	struct config_source source = { arguments->config ?: DEFAULT_CONFIG };
	AUTO(error_list_free) struct error_list errors = { 0 };
	struct config *const config = config_load_global_options(&source, &errors);

	if (config || arguments->config) {
		error_list_log(&errors);
		return config;
	}
	/* The default config file is optional for these commands, so its errors are not fatal. */
	if (!access(source.name, R_OK))
		log_warning("%s has errors, so its plugin_path is not searched", source.name);
	source.text = "";
	return config_load_global_options(&source, &errors);
}

static struct module *load_plugin(const struct config *config, const char *name,
				  enum probed_level level)
{
	AUTO_TEXT struct probed_text error_message = { 0 };
	struct module *const module = search_load_plugin(config->plugin_dirs, name, &error_message);

	if (!module)
		log_line(level, "%s", error_message.data);
	return module;
}

int command_list_plugins(const struct arguments *arguments)
{
	AUTO_CONFIG struct config *config = command_load_global_options(arguments);
	AUTO_TEXT struct probed_text probes = { 0 }, sinks = { 0 };
	char **names;

	if (!config)
		return EXIT_FAILURE;
	names = search_list_plugins(config->plugin_dirs);
	for (char **name = names; name && *name; name++) {
		struct module *const module = load_plugin(config, *name, PROBED_WARNING);

		if (module)
			probed_text_printf(module->plugin.kind == PROBED_KIND_PROBE ? &probes
										    : &sinks,
					   "%-5s  %-16s  %s\n", get_kind_name(module->plugin.kind),
					   *name, module->plugin.summary);
		module_release(module);
	}
	strings_free(names);
	printf("%s%s", probes.data ?: "", sinks.data ?: "");
	return EXIT_SUCCESS;
}

static void print_option(const struct probed_option *option)
{
	const bool is_unquoted =
		option->type == PROBED_OPTION_BOOL || option->type == PROBED_OPTION_NUMBER;
	AUTO_TEXT struct probed_text type = { 0 };

	option_describe_type(option, &type);
	if (option->flags & PROBED_OPTION_REQUIRED)
		probed_text_string(&type, "; required");
	if (option->fallback)
		probed_text_printf(&type, is_unquoted ? "; default %s" : "; default \"%s\"",
				   option->fallback);
	printf("  %s: %s\n      %s\n", option->name, type.data, option->help ?: "");
}

/* Prints `option` only if `plugin` supports it, and only with the supported choices. */
static void print_common_option(const struct probed_plugin *plugin, struct probed_option option)
{
	const char *choices[sizeof(uint64_t) * CHAR_BIT + 1] = { 0 };

	if (!strcmp(option.name, "by")) {
		for (size_t i = 0, count = 0; option.choices[i]; i++)
			if (common_get_by_choices(plugin) & 1ULL << i)
				choices[count++] = option.choices[i];
		option.choices = choices;
	}
	if (!common_check_option_support(plugin, option.name))
		print_option(&option);
}

static void print_metric(const struct probed_metric *metric)
{
	printf("  %s: %s", metric->name, probed_type_names[metric->type]);
	if (*metric->unit)
		printf(" (%s)", metric->unit);
	for (const struct probed_label_spec *label = metric->labels; label->name; label++)
		printf("%s %s%s", label == metric->labels ? "; labels" : ",", label->name,
		       label->events_only ? " (events)" : "");
	if (metric->scan)
		printf("; with slower_than");
	if (metric->when)
		printf("; with %s = true", metric->when);
	printf("\n      %s\n", metric->help);
}

static void print_plugin(const struct module *module)
{
	const struct probed_plugin *const plugin = &module->plugin;

	printf("%s (%s): %s\n%s\n", plugin->name, get_kind_name(plugin->kind), plugin->summary,
	       module->path);
	if (plugin->metrics[0].name)
		puts("\nMetrics");
	for (const struct probed_metric *metric = plugin->metrics; metric->name; metric++)
		print_metric(metric);
	if (plugin->options[0].name)
		puts("\nOptions");
	for (const struct probed_option *option = plugin->options; option->name; option++)
		print_option(option);
	puts("\nCommon options");
	for (const struct probed_option *option = common_get_option_table(plugin->kind);
	     option->name; option++)
		print_common_option(plugin, *option);
}

static int describe_daemon(void)
{
	puts(SELF_NAME " (daemon): The top level of the configuration\n\nOptions");
	for (const struct probed_option *option = daemon_option_table; option->name; option++)
		print_option(option);
	return EXIT_SUCCESS;
}

int command_describe_plugin(const struct arguments *arguments)
{
	AUTO_CONFIG struct config *config = NULL;
	struct module *module;

	if (!strcmp(arguments->operand, SELF_NAME))
		return describe_daemon();
	config = command_load_global_options(arguments);
	module = config ? load_plugin(config, arguments->operand, PROBED_ERROR) : NULL;
	if (!module)
		return EXIT_FAILURE;
	print_plugin(module);
	module_release(module);
	return EXIT_SUCCESS;
}
