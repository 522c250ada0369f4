// SPDX-License-Identifier: BSD-2-Clause
/* The commands that act on a config file. */
#include "daemon/daemon.h"
#include "cli/commands.h"

#include "base/memory.h"
#include "probe_runtime/estimate.h"

#include <stdio.h>

int command_run_daemon(const struct arguments *arguments)
{
	const struct config_source source = { .name = arguments->config ?: DEFAULT_CONFIG,
					      .control_socket = arguments->socket };
	struct daemon *const daemon = daemon_start(&source, DAEMON_SERVICE);

	if (!daemon)
		return EXIT_FAILURE;
	daemon_run(daemon, arguments->duration);
	return daemon_shut_down(daemon, EXIT_SUCCESS) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* On failure, adds to `errors` and returns false. */
static bool estimate_memory(const struct config *config, struct memory_estimate *estimate,
			    struct error_list *errors)
{
	for (size_t i = 0; i < config->instance_count; i++) {
		struct probed_instance *const instance = config->instances[i];
		const int error = instance->plugin->kind == PROBED_KIND_PROBE
					  ? estimate_add_probe(estimate, instance)
					  : 0;

		if (error) {
			instance_report_failure(instance, error, errors);
			return false;
		}
	}
	return true;
}

static void print_memory_estimate(const struct memory_estimate *estimate)
{
	printf("kernel memory: about %.1f MiB at start, up to %.1f MiB\n",
	       (double)estimate->initial_bytes / (1 << 20),
	       (double)estimate->max_bytes / (1 << 20));
}

int command_check_config(const struct arguments *arguments)
{
	const struct config_source source = { arguments->config ?: DEFAULT_CONFIG };
	AUTO(error_list_free) struct error_list errors = { 0 };
	AUTO_CONFIG struct config *config = config_load(&source, &errors);
	struct memory_estimate estimate = { 0 };
	size_t probes = 0, sinks;

	if (!config || !estimate_memory(config, &estimate, &errors)) {
		error_list_log(&errors);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < config->instance_count; i++)
		probes += config->instances[i]->plugin->kind == PROBED_KIND_PROBE;
	sinks = config->instance_count - probes;
	printf("%s is valid: %zu probe%s, %zu sink%s\n", source.name, probes,
	       probes == 1 ? "" : "s", sinks, sinks == 1 ? "" : "s");
	print_memory_estimate(&estimate);
	return EXIT_SUCCESS;
}
