/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands. Each command_*() handler returns the process's exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <stdint.h>
#include <sys/types.h>

#define EXIT_USAGE 2

struct config;

struct setting {
	const char *key, *value;
};

/* The field of an omitted argument is zero. */
struct arguments {
	const char *config;
	const char *socket;
	uint64_t duration;
	const char *operand;
	pid_t pid;
	const char *cgroup;
	const char *format;
	const char *flamegraph;
	size_t setting_count;
	struct setting *settings;
	char **command; /* the arguments after "--" */
};

/* Loads the config file's global options. On failure, logs the errors and returns NULL. */
struct config *command_load_global_options(const struct arguments *arguments);

int command_run_daemon(const struct arguments *arguments);
int command_check_config(const struct arguments *arguments);
int command_request_reload(const struct arguments *arguments);
int command_show_status(const struct arguments *arguments);
int command_run_probes(const struct arguments *arguments);
int command_run_why(const struct arguments *arguments);
int command_list_plugins(const struct arguments *arguments);
int command_describe_plugin(const struct arguments *arguments);

#endif
