// SPDX-License-Identifier: BSD-2-Clause
/* Parses the command line and dispatches to a command. */
#include "base/log.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "options/duration.h"
#include "options/error_list.h"
#include "plugin/crash.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

static int print_help(const struct arguments *arguments);
static int print_version(const struct arguments *arguments);

static const struct command {
	const char *name;
	const char *flags;   /* accepted short flags; '-' accepts `-- COMMAND` */
	const char *operand; /* description of the required operand, or NULL */
	const char *synopsis;
	const char *help;
	int (*run)(const struct arguments *arguments);
} commands[] = {
	{ NULL, "cds", NULL, "[-c FILE] [-d DURATION] [-s SOCKET]",
	  "Run in the foreground. SIGHUP reloads; SIGINT and SIGTERM stop.", command_run_daemon },
	{ "check", "c", NULL, "check [-c FILE]", "Validate the configuration. Needs no privilege.",
	  command_check_config },
	{ "reload", "cs", NULL, "reload [-c FILE] [-s SOCKET]",
	  "Reload the daemon's configuration, and report the result.", command_request_reload },
	{ "status", "cs", NULL, "status [-c FILE] [-s SOCKET]",
	  "Show the running instances, their overhead and their losses.", command_show_status },
	{ "list", "c", NULL, "list [-c FILE]", "Show the plugins.", command_list_plugins },
	{ "describe", "c", "a plugin's name", "describe [-c FILE] NAME",
	  "Show a plugin's metrics and options.", command_describe_plugin },
	{ "run", "cdpgof-", "the probes' names",
	  "run PROBE[,PROBE] [TARGET] [-d DURATION] [-o KEY=VALUE] [--format FORMAT]",
	  "Measure with no configuration file, and report at the end or on Ctrl-C.",
	  command_run_probes },
	{ "why", "cdpgofF-", NULL,
	  "why TARGET [-d DURATION] [-o KEY=VALUE] [--format FORMAT] [--flamegraph DIR]",
	  "Diagnose why a target is slow, for 10 s or until its command exits.", command_run_why },
	{ "help", "", NULL, "help", "Show this help.", print_help },
	{ "version", "", NULL, "version", "Show the version.", print_version },
};

#define SHORT_FLAGS ":c:d:p:o:s:hV"

static const struct option long_flags[] = {
	{ "config", required_argument, NULL, 'c' },
	{ "duration", required_argument, NULL, 'd' },
	{ "pid", required_argument, NULL, 'p' },
	{ "cgroup", required_argument, NULL, 'g' },
	{ "option", required_argument, NULL, 'o' },
	{ "format", required_argument, NULL, 'f' },
	{ "socket", required_argument, NULL, 's' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ "flamegraph", required_argument, NULL, 'F' },
	{ 0 },
};

static int print_help(const struct arguments *arguments)
{
	puts("probed measures the latency of syscalls, disks, the scheduler and signals with eBPF.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  probed %s\n      %s\n", commands[i].synopsis, commands[i].help);
	puts("\n"
	     "  -c, --config FILE        the configuration (" DEFAULT_CONFIG ")\n"
	     "  -d, --duration DURATION  stop after DURATION, such as 30s or 5m\n"
	     "  -o, --option KEY=VALUE   set an option wherever it applies; NAME.KEY for one probe\n"
	     "      --format FORMAT      text or json\n"
	     "      --flamegraph DIR     also write flame graphs of time on and off the CPU to DIR\n"
	     "  -s, --socket SOCKET      a control socket that is not in the configuration\n"
	     "  -h, --help               as probed help\n"
	     "  -V, --version            as probed version\n\n"
	     "A TARGET is one of:\n"
	     "  -p, --pid PID            a process, with all its threads\n"
	     "      --cgroup PATH        a cgroup and those below it\n"
	     "  -- COMMAND [ARGUMENT...] run it, follow its children, and exit as it does; comes last");
	return EXIT_SUCCESS;
}

static int print_version(const struct arguments *arguments)
{
	printf("probed " PACKAGE_VERSION " (plugin ABI %d.%d)\n", PROBED_ABI_MAJOR,
	       PROBED_ABI_MINOR);
	return EXIT_SUCCESS;
}

PROBED_PRINTF(1, 2) static const struct command *report_usage_error(const char *format, ...)
{
	AUTO_TEXT struct probed_text message = { 0 };
	va_list args;

	va_start(args, format);
	probed_text_vprintf(&message, format, args);
	va_end(args);
	log_error("%s; see probed --help", message.data);
	return NULL;
}

/* A NULL `name` selects the daemon command. */
static const struct command *find_command(const char *name)
{
	struct suggestion suggestion = { .input = name };

	if (!name)
		return &commands[0];
	for (size_t i = 1; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(commands[i].name, name))
			return &commands[i];
		suggestion_add_candidate(&suggestion, commands[i].name);
	}
	return report_usage_error("unknown command \"%s\"; the nearest is \"%s\"", name,
				  suggestion.best);
}

/* Reports the flag that getopt_long() rejected: `word`, or the letter in `optopt`. */
static const struct command *reject_flag(const char *word)
{
	AUTO_FREE char *name = format_string("%.*s", (int)strcspn(word, "="), word);
	struct suggestion suggestion = { .input = name + strspn(name, "-") };

	if (optopt == 'h' || optopt == 'V')
		return report_usage_error("%s takes no value", name);
	if (optopt)
		return report_usage_error("unknown option -%c", optopt);
	for (const struct option *flag = long_flags; flag->name; flag++)
		suggestion_add_candidate(&suggestion, flag->name);
	return report_usage_error("unknown option %s; the nearest is --%s", name, suggestion.best);
}

/* Returns the advice to append to an "unexpected argument" error. */
static const char *get_operand_hint(const struct command *command)
{
	if (strchr(command->flags, '-'))
		return "; a target is -p PID, --cgroup PATH or -- COMMAND";
	return strchr(command->flags, 'c') && !command->operand
		       ? "; the configuration file must come after -c"
		       : "";
}

/* A number without a unit is in seconds, as for sleep(1) and timeout(1). */
static bool parse_duration(const char *text, uint64_t *ns)
{
	AUTO_FREE char *with_unit =
		format_string("%s%s", text, text[strspn(text, "0123456789.")] ? "" : "s");

	return !duration_parse(with_unit, ns) && *ns;
}

static bool parse_pid(const char *text, pid_t *pid)
{
	char *end;
	const long number = strtol(text, &end, 10);

	*pid = (pid_t)number;
	return !*end && number > 0 && number == *pid;
}

static bool parse_setting(char *text, struct arguments *arguments)
{
	struct setting *setting;

	if (*text == '=' || !strchr(text, '='))
		return false;
	arguments->settings =
		reallocate(arguments->settings, arguments->setting_count + 1, sizeof(*setting));
	setting = &arguments->settings[arguments->setting_count++];
	setting->key = strsep(&text, "=");
	setting->value = text;
	return true;
}

/* Returns NULL, or a description of the expected value if `value` is invalid. */
static const char *parse_flag_value(int flag, char *value, struct arguments *arguments)
{
	switch (flag) {
	case 'd':
		return parse_duration(value, &arguments->duration) ? NULL
								   : "a duration such as 30s";
	case 'p':
		return parse_pid(value, &arguments->pid) ? NULL : "a process id";
	case 'o':
		return parse_setting(value, arguments) ? NULL : "of the form KEY=VALUE";
	case 'g':
		arguments->cgroup = value;
		return NULL;
	case 's':
		arguments->socket = value;
		return NULL;
	case 'F':
		arguments->flamegraph = value;
		return NULL;
	case 'f':
		arguments->format = value;
		return NULL;
	default:
		arguments->config = value;
		return NULL;
	}
}

/* Stores the arguments after "--" in `arguments->command`. Returns the count before "--". */
static int split_off_command(int argc, char **argv, struct arguments *arguments)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--")) {
			arguments->command = argv + i + 1;
			return i;
		}
	}
	return argc;
}

static const struct command *parse_operands(int count, char **operands, const int *flag_counts,
					    struct arguments *arguments)
{
	const struct command *const command = find_command(count ? operands[0] : NULL);
	const int expected_count = command && command->operand ? 2 : 1;

	if (!command)
		return NULL;
	for (const struct option *flag = long_flags; flag->name; flag++)
		if (flag_counts[flag->val] && !strchr(command->flags, flag->val))
			return report_usage_error("--%s is not valid for this command", flag->name);
	if (arguments->command && !strchr(command->flags, '-'))
		return report_usage_error("-- COMMAND is not valid for this command");
	if (arguments->command && !arguments->command[0])
		return report_usage_error("a command must follow --");
	if (flag_counts['p'] + flag_counts['g'] + !!arguments->command > 1)
		return report_usage_error(
			"give only one target: one -p, one --cgroup or -- COMMAND");
	if (count > expected_count)
		return report_usage_error("unexpected argument \"%s\"%s", operands[expected_count],
					  get_operand_hint(command));
	if (command->operand && count < expected_count)
		return report_usage_error("%s needs %s", command->name, command->operand);
	arguments->operand = command->operand ? operands[1] : NULL;
	return command;
}

static const struct command *parse_arguments(int argc, char **argv, struct arguments *arguments)
{
	int flag_counts[128] = { 0 };

	argc = split_off_command(argc, argv, arguments);
	for (int flag; (flag = getopt_long(argc, argv, SHORT_FLAGS, long_flags, NULL)) != -1;) {
		const char *expected;

		if (flag == 'h' || flag == 'V')
			return find_command(flag == 'h' ? "help" : "version");
		if (flag == ':')
			return report_usage_error("%s needs a value", argv[optind - 1]);
		if (flag == '?')
			return reject_flag(argv[optind - 1]);
		flag_counts[flag]++;
		expected = parse_flag_value(flag, optarg, arguments);
		if (expected)
			return report_usage_error("\"%s\" is not %s", optarg, expected);
	}
	return parse_operands(argc - optind, argv + optind, flag_counts, arguments);
}

/*
 * Opens /dev/null on any closed descriptor from 0 to 2, so that a BPF map cannot become standard
 * output. The descriptors are read-only, so writes to them still fail.
 */
static void reserve_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd <= STDERR_FILENO)
		;
	close_pointee(&fd);
}

int main(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	const struct command *command;
	int status;

	reserve_standard_descriptors();
	crash_install_handlers();
	command = parse_arguments(argc, argv, &arguments);
	status = command ? command->run(&arguments) : EXIT_USAGE;
	crash_allow_exit();
	free(arguments.settings);
	if (fflush(stdout)) {
		log_error("cannot write to standard output: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	return status;
}
