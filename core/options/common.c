// SPDX-License-Identifier: BSD-2-Clause
#include "options/common.h"

#include "model/self_metrics.h"

#include <probed/internal/layout.h>
#include <string.h>

#define DAEMON(member) .name = #member, .field = PROBED_FIELD(struct daemon_options, member)
#define COMMON(member) .name = #member, .field = PROBED_FIELD(struct common_options, member)

#define PLUGIN_OPTION                                                                      \
	{                                                                                  \
		COMMON(plugin), .type = PROBED_OPTION_STRING,                              \
				.help = "The plugin to run. Defaults to the group's name." \
	}
#define ENABLED_OPTION                                                           \
	{                                                                        \
		COMMON(enabled), .type = PROBED_OPTION_BOOL, .fallback = "true", \
				 .help = "Whether this instance runs."           \
	}

const struct probed_option daemon_option_table[] = {
	{
		DAEMON(interval),
		.type = PROBED_OPTION_DURATION,
		.fallback = "10s",
		.min = 10 * PROBED_MS,
		.max = 86400 * PROBED_SECOND,
		.help = "How often counters, histograms and stacks are reported.",
	},
	{
		DAEMON(plugin_path),
		.type = PROBED_OPTION_STRINGS,
		.help = "Directories searched for plugins before the built-in one.",
	},
	{
		DAEMON(control_socket),
		.type = PROBED_OPTION_STRING,
		.help = "The socket for `probed reload` and `probed status`.",
	},
	{ 0 },
};

static const struct probed_option probe_option_table[] = {
	PLUGIN_OPTION,
	ENABLED_OPTION,
	{
		COMMON(optional),
		.type = PROBED_OPTION_BOOL,
		.help = "If the kernel does not support this probe, warn and continue.",
	},
	{
		COMMON(pid),
		.type = PROBED_OPTION_NUMBER,
		.min = 1,
		.max = PROBED_MAX_PID,
		.help = "Only this process, with all its threads.",
	},
	{
		COMMON(children),
		.type = PROBED_OPTION_BOOL,
		.help = "With pid: include the processes that it forks later.",
	},
	{
		COMMON(comm),
		.type = PROBED_OPTION_STRING,
		.help = "Only processes of this name, which the kernel truncates to 15 bytes.",
	},
	{
		COMMON(cgroup),
		.type = PROBED_OPTION_STRING,
		.help = "Only this cgroup and those below it. It need not exist yet.",
	},
	{
		COMMON(by),
		.type = PROBED_OPTION_CHOICES,
		.choices = PROBED_NAMES("comm", "process", "thread", "cgroup", "cpu"),
		.help = "Additional labels for every series.",
	},
	{
		COMMON(slower_than),
		.type = PROBED_OPTION_DURATION,
		.min = 1,
		.help = "Report each slower operation as an event, and count it in NAME_slow.",
	},
	{
		COMMON(stacks),
		.type = PROBED_OPTION_BOOL,
		.help = "With slower_than: add the task's stack to each event.",
	},
	{
		COMMON(max_events),
		.type = PROBED_OPTION_NUMBER,
		.fallback = "100",
		.max = 1000000,
		.help = "The maximum events per second; the rest are counted as lost.",
	},
	{
		COMMON(max_series),
		.type = PROBED_OPTION_NUMBER,
		.fallback = "1024",
		.min = 1,
		.max = 262144,
		.help = "The maximum series per metric; the rest are merged into \"other\".",
	},
	{ 0 },
};

static const struct probed_option sink_option_table[] = {
	PLUGIN_OPTION,
	ENABLED_OPTION,
	{
		COMMON(probes),
		.type = PROBED_OPTION_STRINGS,
		.help = "Only these instances' records; self metrics are named \"" SELF_NAME "\".",
	},
	{
		COMMON(types),
		.type = PROBED_OPTION_CHOICES,
		.choices = probed_type_names,
		.help = "Only records of these types.",
	},
	{
		COMMON(private_metrics),
		.type = PROBED_OPTION_BOOL,
		.help = "Also send metrics that hold paths or process names to a TCP or UDP address.",
	},
	{ 0 },
};

const struct probed_option *common_get_option_table(enum probed_kind kind)
{
	return kind == PROBED_KIND_PROBE ? probe_option_table : sink_option_table;
}

const char *get_kind_name(enum probed_kind kind)
{
	return kind == PROBED_KIND_PROBE ? "probe" : "sink";
}

bool metric_has_outliers(const struct probed_metric *metric)
{
	return metric->type == PROBED_HISTOGRAM &&
	       !(metric->flags & (PROBED_METRIC_NO_OUTLIERS | PROBED_METRIC_EMITTED));
}

uint64_t common_get_by_choices(const struct probed_plugin *plugin)
{
	if (plugin->flags & PROBED_PER_TASK)
		return PROBED_BY_NAMES | PROBED_BY_CGROUP | PROBED_BY_CPU;
	return plugin->flags & PROBED_PER_CGROUP ? PROBED_BY_CGROUP | PROBED_BY_CPU : PROBED_BY_CPU;
}

const char *common_check_option_support(const struct probed_plugin *plugin, const char *name)
{
	const struct probed_metric *metric = plugin->metrics;

	for (const char *const *filter = PROBED_NAMES("pid", "children", "comm"); *filter; filter++)
		if (!strcmp(name, *filter) && !(plugin->flags & PROBED_PER_TASK))
			return "its measurements are not per task";
	if (!strcmp(name, "cgroup") && !(common_get_by_choices(plugin) & PROBED_BY_CGROUP))
		return "its measurements are not per task or per cgroup";
	if (!strcmp(name, "stacks") && !(plugin->flags & PROBED_RUNS_IN_TASK))
		return "its BPF programs do not run in the measured task";
	if (strcmp(name, "slower_than") != 0)
		return NULL;
	while (metric->name && !metric_has_outliers(metric))
		metric++;
	return metric->name ? NULL : "it has no per-operation latency metric";
}

void common_suggest_option(struct suggestion *suggestion, const struct probed_option *options,
			   const struct probed_plugin *plugin)
{
	for (; options->name; options++)
		if (!plugin || !common_check_option_support(plugin, options->name))
			suggestion_add_candidate(suggestion, options->name);
}
