// SPDX-License-Identifier: BSD-2-Clause
#include "plugin/descriptor.h"

#include "base/memory.h"
#include "options/common.h"
#include "options/values.h"

#include <string.h>
#include <sys/param.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

/* Zero-extends a shorter `source`. Returns false if a longer `source` has nonzero extra bytes. */
static bool import_struct(void *destination, size_t destination_size, const void *source,
			  size_t source_size)
{
	memcpy(destination, source, MIN(destination_size, source_size));
	for (size_t i = destination_size; i < source_size; i++)
		if (((const char *)source)[i])
			return false;
	return true;
}

/* Each row of `source` begins with a name pointer, and a NULL name terminates the table. */
static void *import_table(const void *source, size_t source_size, size_t destination_size,
			  bool *is_compatible)
{
	const char *const rows = source;
	size_t count = 0;
	char *destination;

	while (rows && *(const char *const *)(rows + count * source_size))
		count++;
	destination = allocate(count + 1, destination_size);
	for (size_t i = 0; i < count; i++)
		*is_compatible &=
			import_struct(destination + i * destination_size, destination_size,
				      rows + i * source_size, source_size);
	return destination;
}

static bool import_descriptor(struct probed_plugin *copy, const struct probed_plugin *source)
{
	bool is_compatible = import_struct(copy, sizeof(*copy), source, source->size);
	struct probed_metric *const metrics =
		import_table(copy->metrics, copy->metric_size, sizeof(*metrics), &is_compatible);

	copy->options = import_table(copy->options, copy->option_size, sizeof(*copy->options),
				     &is_compatible);
	copy->metrics = metrics;
	copy->summary = copy->summary ?: "";
	for (struct probed_metric *metric = metrics; metric->name; metric++) {
		metric->labels = import_table(metric->labels, copy->label_size,
					      sizeof(*metric->labels), &is_compatible);
		metric->help = metric->help ?: "";
		metric->unit = metric->type == PROBED_HISTOGRAM ? "ns" : metric->unit ?: "";
		if ((metric->type == PROBED_GAUGE && !metric->scan) ||
		    metric->type == PROBED_STACK || !copy->bpf)
			metric->flags |= PROBED_METRIC_EMITTED;
	}
	return is_compatible;
}

/* Sinks write metric and label names to their protocols unescaped. */
static bool is_plain_name(const char *name)
{
	return *name >= 'a' && !name[strspn(name, NAME_CHARACTERS)];
}

static const char *validate_option(const struct probed_plugin *plugin,
				   const struct probed_option *option)
{
	const bool has_choices =
		option->type == PROBED_OPTION_CHOICE || option->type == PROBED_OPTION_CHOICES;
	const bool is_text = option_is_string(option) || option->type == PROBED_OPTION_STRINGS;

	if (option->type > PROBED_OPTION_PORTS)
		return "has an unknown type";
	if (option_find(common_get_option_table(plugin->kind), option->name))
		return "has the name of a common option";
	if (has_choices && (!option->choices || !option->choices[0]))
		return "has no choices";
	if (option->field && option->field - 1 + option_get_size(option) > plugin->state_size)
		return "has its field outside state_size";
	if (option->constant && (is_text || !plugin->bpf))
		return "cannot be a BPF constant";
	return NULL;
}

static const char *validate_label(const struct probed_plugin *plugin,
				  const struct probed_label_spec *label)
{
	const size_t size = label->type == PROBED_LABEL_TEXT ? label->size : sizeof(uint64_t);

	if (!is_plain_name(label->name))
		return "has a label whose name is not of a-z, 0-9 and _";
	if (label->type > PROBED_LABEL_CUSTOM ||
	    (label->type == PROBED_LABEL_CUSTOM && !label->format) ||
	    (label->type == PROBED_LABEL_NAME && !label->names))
		return "has a label with no valid type, names or format";
	if (label->word * sizeof(uint64_t) + size > PROBED_LABEL_WORDS * sizeof(uint64_t))
		return "has a label past the last word";
	if (label->type == PROBED_LABEL_CGROUP && !(plugin->flags & PROBED_NAMES_CGROUPS))
		return "has a cgroup label, which needs PROBED_NAMES_CGROUPS";
	return NULL;
}

static const char *validate_metric(const struct probed_plugin *plugin,
				   const struct probed_metric *metric)
{
	const struct probed_option *const when =
		metric->when ? option_find(plugin->options, metric->when) : NULL;
	const char *validation_error = NULL;

	if (metric - plugin->metrics >= PROBED_MAX_METRICS)
		return "exceeds PROBED_MAX_METRICS";
	if (!is_plain_name(metric->name))
		return "must be named with a-z, 0-9 and _";
	if (metric->type > PROBED_STACK)
		return "has an unknown type";
	if (metric->scan && (metric->type != PROBED_GAUGE || !plugin->bpf))
		return "has a scan program, which needs a gauge and a BPF object";
	if (metric->when && (!when || when->type != PROBED_OPTION_BOOL))
		return "has a `when` that is not a boolean option";
	for (size_t i = 0; !validation_error && metric->labels[i].name; i++)
		validation_error = i < DESCRIPTOR_MAX_LABELS
					   ? validate_label(plugin, &metric->labels[i])
					   : "has too many labels";
	return validation_error;
}

static bool validate_descriptor(const struct probed_plugin *plugin, const char *path,
				struct probed_text *error_message)
{
	const char *item_name = "the descriptor", *validation_error = NULL;

	if (!plugin->name ||
	    (plugin->kind != PROBED_KIND_PROBE && plugin->kind != PROBED_KIND_SINK))
		validation_error = "lacks a name or a kind";
	else if (plugin->kind == PROBED_KIND_SINK && !plugin->write)
		validation_error = "lacks a write hook";
	for (const struct probed_option *option = plugin->options;
	     !validation_error && option->name; option++) {
		item_name = option->name;
		validation_error = validate_option(plugin, option);
	}
	for (const struct probed_metric *metric = plugin->metrics;
	     !validation_error && metric->name; metric++) {
		item_name = metric->name;
		validation_error = validate_metric(plugin, metric);
	}
	if (validation_error)
		probed_text_printf(error_message,
				   "%s is an invalid plugin: %s %s; report this to its author",
				   path, item_name, validation_error);
	return !validation_error;
}

bool descriptor_import(struct probed_plugin *copy, const struct probed_plugin *source,
		       const char *path, struct probed_text *error_message)
{
	if (source->abi_major == PROBED_ABI_MAJOR && import_descriptor(copy, source))
		return validate_descriptor(copy, path, error_message);
	probed_text_printf(
		error_message,
		"%s was built for plugin ABI %u.%u, and this probed has %u.%u; rebuild it against this version's SDK",
		path, source->abi_major, source->abi_minor, PROBED_ABI_MAJOR, PROBED_ABI_MINOR);
	return false;
}

void descriptor_free(struct probed_plugin *copy)
{
	for (const struct probed_metric *metric = copy->metrics; metric && metric->name; metric++)
		free((void *)metric->labels);
	free((void *)copy->metrics);
	free((void *)copy->options);
}
