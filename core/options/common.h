/* SPDX-License-Identifier: BSD-2-Clause */
/* The options that the core defines: global options, and those common to all probes or sinks. */
#ifndef OPTIONS_COMMON_H
#define OPTIONS_COMMON_H

#include "options/error_list.h"

#include <probed/plugin.h>

struct daemon_options {
	uint64_t interval;
	const char *const *plugin_path;
	const char *control_socket;
};

struct common_options {
	const char *plugin;
	bool enabled;

	/* Probe options. */
	bool optional;
	uint64_t pid;
	bool children;
	const char *comm;
	const char *cgroup;
	uint64_t by; /* enum probed_by */
	uint64_t slower_than;
	bool stacks;
	uint64_t max_events;
	uint64_t max_series;

	/* Sink options. An unset filter selects all records. */
	const char *const *probes;
	uint64_t types; /* a bit for each enum probed_type */
	bool private_metrics;
};

extern const struct probed_option daemon_option_table[];
const struct probed_option *common_get_option_table(enum probed_kind kind);

/* Returns the enum probed_by bits that `plugin` accepts in the option `by`. */
uint64_t common_get_by_choices(const struct probed_plugin *plugin);

/* Returns NULL if `plugin` supports the common option `name`, or else the reason. */
const char *common_check_option_support(const struct probed_plugin *plugin, const char *name);

/* Adds `options` as candidates. If `plugin` is not NULL, skips the options it does not support. */
void common_suggest_option(struct suggestion *suggestion, const struct probed_option *options,
			   const struct probed_plugin *plugin);

/* Returns whether `slower_than` applies to `metric`. */
bool metric_has_outliers(const struct probed_metric *metric);

const char *get_kind_name(enum probed_kind kind);

#endif
