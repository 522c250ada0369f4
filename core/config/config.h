/* SPDX-License-Identifier: BSD-2-Clause */
/* A parsed and validated configuration. Its plugins are loaded, but no instance is open yet. */
#ifndef CONFIG_CONFIG_H
#define CONFIG_CONFIG_H

#include "config/override.h"
#include "plugin/instance.h"

#define CONFIG_MAX_INSTANCES 256

struct config {
	struct daemon_options options;
	struct values values;
	char **plugin_dirs; /* plugin_path, then the built-in directory; NULL-terminated */
	char *control_socket;
	size_t instance_count;
	/* The enabled instances, probes before sinks. */
	struct probed_instance *instances[CONFIG_MAX_INSTANCES];
};

/* The input of config_load(): the file `name`, or `text` if set, with `name` used in messages. */
struct config_source {
	const char *name;
	const char *text;
	struct override *overrides; /* may be NULL */
	const char *control_socket; /* from --socket; opened in addition to the configured socket */
};

/* On failure, adds to `errors` and returns NULL. */
struct config *config_load(const struct config_source *input, struct error_list *errors);

/* Reads only the global options, and loads no plugin. */
struct config *config_load_global_options(const struct config_source *input,
					  struct error_list *errors);

/* Also frees every non-NULL entry of `config->instances`. */
void config_free(struct config *config);

static inline void config_free_pointee(struct config **config)
{
	config_free(*config);
}
#define AUTO_CONFIG __attribute__((cleanup(config_free_pointee)))

#endif
