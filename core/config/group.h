/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads one probe or sink group of the config, and validates it against its plugin. */
#ifndef CONFIG_GROUP_H
#define CONFIG_GROUP_H

#include "config/reader.h"
#include "plugin/instance.h"

/* Reports each key that is in neither option table. `plugin` is NULL for the top level. */
void group_reject_unknown_keys(const config_setting_t *group, const struct probed_option *first,
			       const struct probed_option *second,
			       const struct probed_plugin *plugin,
			       const struct parse_context *context);

/* Returns NULL if the instance is disabled or invalid. */
struct probed_instance *group_read_instance(config_setting_t *group, enum probed_kind kind,
					    char *const *plugin_dirs,
					    const struct parse_context *context);

#endif
