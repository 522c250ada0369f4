// SPDX-License-Identifier: BSD-2-Clause
#include "config/group.h"

#include "base/cgroup.h"
#include "base/memory.h"
#include "config/override.h"
#include "model/self_metrics.h"
#include "plugin/search.h"

#include <errno.h>
#include <string.h>

#define MAX_INSTANCE_NAME 64
/* A name at a greater edit distance from every option is not treated as a typo. */
#define MAX_TYPO_DISTANCE (2 * SUGGESTION_EDIT_COST)

void group_reject_unknown_keys(const config_setting_t *group, const struct probed_option *first,
			       const struct probed_option *second,
			       const struct probed_plugin *plugin,
			       const struct parse_context *context)
{
	for (int i = 0; i < config_setting_length(group) && !error_list_is_full(context->errors);
	     i++) {
		const config_setting_t *const setting = config_setting_get_elem(group, i);
		struct suggestion suggestion = { .input = config_setting_name(setting) };

		if (option_find(first, suggestion.input) || option_find(second, suggestion.input))
			continue;
		common_suggest_option(&suggestion, first, NULL);
		common_suggest_option(&suggestion, second, plugin);
		if (config_setting_is_root(group) && config_setting_is_group(setting) &&
		    suggestion.distance > MAX_TYPO_DISTANCE)
			error_list_add(context->errors,
				       parse_context_get_location(context, setting),
				       "%s belongs inside probes = { }; or sinks = { };",
				       suggestion.input);
		else
			error_list_add(context->errors,
				       parse_context_get_location(context, setting),
				       "unknown option \"%s\" for %s; did you mean \"%s\"?",
				       suggestion.input, plugin ? plugin->name : "the top level",
				       suggestion.best);
	}
}

static const char *get_member_location(const config_setting_t *group, const char *name,
				       const struct parse_context *context)
{
	return parse_context_get_location(context, config_setting_get_member(group, name) ?: group);
}

/* `comm` is compared byte for byte, so a pattern or a path would silently match nothing. */
static void check_comm(const char *comm, const char *location, struct error_list *errors)
{
	const char *const file_name = basename(comm);

	if (strpbrk(comm, "*?"))
		error_list_add(
			errors, location,
			"comm \"%s\" has a wildcard, but must be an exact name as `ps -eo comm` prints it; to select several programs, use cgroup",
			comm);
	/* Only a warning, because some daemons set comm to a path, such as "/usr/sbin/spamd". */
	else if (comm[strspn(comm, ".")] == '/' && *file_name)
		error_list_warn(
			errors, location,
			"comm \"%s\" is a path, but the kernel names a process after its file alone; did you mean \"%s\"?",
			comm, file_name);
}

static void check_probe(const struct probed_instance *instance, const config_setting_t *group,
			const struct parse_context *context)
{
	const struct probed_plugin *const plugin = instance->plugin;
	const struct common_options *const common = &instance->common;
	struct probed_path path;

	for (const struct probed_option *option = instance->common_values.options; option->name;
	     option++) {
		const char *const reason = common_check_option_support(plugin, option->name);

		if (reason && config_setting_get_member(group, option->name))
			error_list_add(context->errors,
				       get_member_location(group, option->name, context),
				       "%s does not support \"%s\": %s", plugin->name, option->name,
				       reason);
	}
	if (common->by & ~common_get_by_choices(plugin))
		error_list_add(context->errors, get_member_location(group, "by", context),
			       "%s can be grouped \"by\" %s only: %s", plugin->name,
			       plugin->flags & PROBED_PER_CGROUP ? "cgroup and cpu" : "cpu",
			       common_check_option_support(plugin, "pid"));
	if (common->comm)
		check_comm(common->comm, get_member_location(group, "comm", context),
			   context->errors);
	if (common->children && !config_setting_get_member(group, "pid"))
		error_list_add(context->errors, get_member_location(group, "children", context),
			       "children needs a pid; set pid or remove children");
	if (common->stacks && !config_setting_get_member(group, "slower_than"))
		error_list_add(
			context->errors, get_member_location(group, "stacks", context),
			"stacks needs slower_than, because stacks are attached to its events");
	if (common->cgroup && cgroup_path_parse(common->cgroup, &path) == -EINVAL)
		error_list_add(
			context->errors, get_member_location(group, "cgroup", context),
			"cgroup must be a path with no \"..\", of at most %d levels and %d bytes",
			PROBED_CGROUP_DEPTH, PROBED_CGROUP_LENGTH);
	if (!strcmp(instance->name, SELF_NAME))
		error_list_add(context->errors, instance->location,
			       "the name \"" SELF_NAME
			       "\" is reserved for the daemon's own metrics");
}

/* A sink's `probes` list may name a disabled probe. */
static void check_routes(const struct probed_instance *instance, const config_setting_t *group,
			 const struct parse_context *context)
{
	const config_setting_t *const root = config_setting_parent(config_setting_parent(group));
	const config_setting_t *const probes = config_setting_get_member(root, "probes");
	const int count =
		probes && config_setting_is_group(probes) ? config_setting_length(probes) : 0;

	for (const char *const *name = instance->common.probes;
	     name && *name && !error_list_is_full(context->errors); name++) {
		struct suggestion suggestion = { .input = *name };

		if (!strcmp(*name, SELF_NAME) ||
		    (count && config_setting_get_member(probes, *name)))
			continue;
		suggestion_add_candidate(&suggestion, SELF_NAME);
		for (int i = 0; i < count; i++)
			suggestion_add_candidate(
				&suggestion,
				config_setting_name(config_setting_get_elem(probes, i)));
		error_list_add(context->errors, get_member_location(group, "probes", context),
			       "no probe is called \"%s\"; did you mean \"%s\"?", *name,
			       suggestion.best);
	}
}

/* Validates `common.types`, and defaults it to the record types that the plugin accepts. */
static void resolve_record_types(struct probed_instance *instance, const config_setting_t *group,
				 const struct parse_context *context)
{
	const uint64_t supported = instance->plugin->types;
	const uint64_t unsupported = supported ? instance->common.types & ~supported : 0;

	if (unsupported)
		error_list_add(context->errors, get_member_location(group, "types", context),
			       "%s does not accept records of type \"%s\"", instance->plugin->name,
			       probed_type_names[__builtin_ctzll(unsupported)]);
	instance->common.types = instance->common.types ?: supported;
}

/* An empty list is ambiguous: it could select all records or none. */
static void reject_empty_filter(const config_setting_t *group, const char *name,
				const struct parse_context *context)
{
	const config_setting_t *const list = config_setting_get_member(group, name);

	if (list && config_setting_is_list(list) && !config_setting_length(list))
		error_list_add(context->errors, parse_context_get_location(context, list),
			       "%s is empty; omit it to select everything, or set enabled = false",
			       name);
}

static void read_plugin_options(struct probed_instance *instance, const config_setting_t *group,
				const struct parse_context *context)
{
	const struct probed_plugin *const plugin = instance->plugin;

	group_reject_unknown_keys(group, plugin->options, instance->common_values.options, plugin,
				  context);
	values_read(&instance->plugin_values, plugin->options, group, context);
	instance->state = allocate(1, plugin->state_size);
	values_store(&instance->plugin_values, instance->state);

	for (const struct probed_option *option = plugin->options; option->name; option++) {
		if (option->type == PROBED_OPTION_SYSCALLS || option->type == PROBED_OPTION_PORTS)
			reject_empty_filter(group, option->name, context);
		if (option->flags & PROBED_OPTION_REQUIRED && instance->common.enabled &&
		    !config_setting_get_member(group, option->name))
			error_list_add(context->errors, instance->location,
				       "%s needs the option \"%s\"", instance->name, option->name);
	}
}

static bool load_plugin(struct probed_instance *instance, const config_setting_t *group,
			enum probed_kind kind, char *const *plugin_dirs,
			struct probed_text *error_message)
{
	const char *name = instance->name;

	config_setting_lookup_string(group, "plugin", &name);
	instance->module = search_load_plugin(plugin_dirs, name, error_message);
	if (!instance->module)
		return false;
	instance->plugin = &instance->module->plugin;
	if (instance->plugin->kind != kind)
		probed_text_printf(error_message, "%s is a %s, not a %s", name,
				   get_kind_name(instance->plugin->kind), get_kind_name(kind));
	return instance->plugin->kind == kind;
}

static void read_options(struct probed_instance *instance, config_setting_t *group,
			 enum probed_kind kind, char *const *plugin_dirs,
			 const struct parse_context *context)
{
	AUTO_TEXT struct probed_text error_message = { 0 };
	const bool loaded = load_plugin(instance, group, kind, plugin_dirs, &error_message);

	if (loaded) {
		overrides_apply(context->overrides, group, common_get_option_table(kind),
				instance->plugin);
		overrides_apply(context->overrides, group, instance->plugin->options, NULL);
	}
	values_read(&instance->common_values, common_get_option_table(kind), group, context);
	values_store(&instance->common_values, &instance->common);
	if (!loaded) {
		/* `enabled = false` must make a config with a missing or broken plugin valid. */
		if (instance->common.enabled)
			error_list_add(context->errors, instance->location, "%s",
				       error_message.data);
		return;
	}
	read_plugin_options(instance, group, context);
	if (kind == PROBED_KIND_PROBE) {
		check_probe(instance, group, context);
		return;
	}
	check_routes(instance, group, context);
	resolve_record_types(instance, group, context);
	reject_empty_filter(group, "probes", context);
	reject_empty_filter(group, "types", context);
}

struct probed_instance *group_read_instance(config_setting_t *group, enum probed_kind kind,
					    char *const *plugin_dirs,
					    const struct parse_context *context)
{
	const char *const name = config_setting_name(group);
	const char *const location = parse_context_get_location(context, group);
	struct error_list *const errors = context->errors;
	const size_t initial_error_count = errors->count;
	struct probed_instance *instance;

	if (!config_setting_is_group(group)) {
		error_list_add(errors, location, "the %s %s must be a group: %s = { };",
			       get_kind_name(kind), name, name);
		return NULL;
	}
	if (strlen(name) > MAX_INSTANCE_NAME)
		error_list_add(errors, location, "this name is longer than the limit of %d",
			       MAX_INSTANCE_NAME);

	instance = instance_new(name, location);
	read_options(instance, group, kind, plugin_dirs, context);
	if (errors->count == initial_error_count && instance->common.enabled) {
		const int error = instance->plugin->check ? CALL_HOOK(instance, check) : 0;

		if (!error)
			return instance;
		instance_report_failure(instance, error, errors);
	}
	instance_free(instance);
	return NULL;
}
