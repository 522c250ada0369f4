// SPDX-License-Identifier: BSD-2-Clause
#include "base/log.h"
#include "base/memory.h"
#include "cli/adhoc.h"
#include "config/config.h"
#include "plugin/search.h"

#include <ctype.h>
#include <string.h>

static bool is_plugin_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum(*c) && !strchr("-_", *c))
			return false;
	return isalpha(*name);
}

/* Returns false for a plugin that fails to load; config_load() reports that error later. */
static bool is_sink(const struct config *globals, const char *name)
{
	AUTO_TEXT struct probed_text error_message = { 0 };
	struct module *const module =
		search_load_plugin(globals->plugin_dirs, name, &error_message);
	const bool sink = module && module->plugin.kind == PROBED_KIND_SINK;

	module_release(module);
	return sink;
}

static void add_group(struct probed_text *section, const char *name)
{
	AUTO_FREE char *group = format_string(" %s = { };", name);

	if (!section->data || !strstr(section->data, group))
		probed_text_string(section, group);
}

int command_run_probes(const struct arguments *arguments)
{
	AUTO_CONFIG struct config *global_options = command_load_global_options(arguments);
	AUTO_CONFIG struct config *globals =
		global_options ? adhoc_load_globals(arguments, global_options) : NULL;
	AUTO_FREE char *names = copy_string(arguments->operand), *preset = NULL;
	AUTO_TEXT struct probed_text probes = { 0 }, sinks = { 0 };
	char *rest = names;

	if (!globals)
		return EXIT_FAILURE;
	add_group(&sinks, DEFAULT_SINK);
	for (const char *name; (name = strsep(&rest, ","));) {
		if (!is_plugin_name(name)) {
			log_error("\"%s\" is not a plugin's name; see probed list", name);
			return EXIT_USAGE;
		}
		add_group(is_sink(globals, name) ? &sinks : &probes, name);
	}
	if (!probes.data) {
		log_error("%s names no probe; see probed list", arguments->operand);
		return EXIT_USAGE;
	}
	preset = format_string("probes = {%s }; sinks = {%s };", probes.data, sinks.data);
	return adhoc_run(arguments, global_options, preset);
}
