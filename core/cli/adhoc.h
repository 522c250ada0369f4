/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a single measurement through the daemon's pipeline, without a config file. */
#ifndef CLI_ADHOC_H
#define CLI_ADHOC_H

#include "cli/commands.h"

/*
 * Runs the config text `preset` and returns the exit status. The probes are filtered to the pid,
 * cgroup or command in `arguments`, and -o and --format override `preset`. Reports once, when the
 * duration elapses, the target exits or a signal arrives. `global_options` comes from
 * command_load_global_options().
 */
int adhoc_run(const struct arguments *arguments, const struct config *global_options,
	      const char *preset);

/*
 * Returns the global options that adhoc_run() will use, with -o applied. On failure, logs the error
 * and returns NULL.
 */
struct config *adhoc_load_globals(const struct arguments *arguments,
				  const struct config *global_options);

#endif
