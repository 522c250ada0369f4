// SPDX-License-Identifier: BSD-2-Clause
#include "cli/adhoc.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "cli/child.h"
#include "daemon/daemon.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The maximum number of overrides that make_overrides() adds, including the terminator. */
#define IMPLIED_OVERRIDES 9

/* A build creates thousands of series per second. Kernel memory is allocated on demand. */
#define MAX_SERIES_WITH_BY "16384"

#define SOURCE_NAME "the command line"
#define ERASE_LINE "\033[K"

struct run {
	const struct arguments *arguments;
	const struct config *global_options;
	const char *preset;
	struct daemon *daemon;
	uint64_t start;
};

static bool has_by_setting(const struct arguments *arguments)
{
	for (size_t i = 0; i < arguments->setting_count; i++) {
		const char *const key = arguments->settings[i].key, *const dot = strrchr(key, '.');

		if (!strcmp(dot ? dot + 1 : key, "by"))
			return true;
	}
	return false;
}

static struct override *make_overrides(const struct arguments *arguments, const char *pid,
				       const char *plugin_path)
{
	struct override *const overrides =
		allocate(arguments->setting_count + IMPLIED_OVERRIDES, sizeof(*overrides));
	struct override *next = overrides;

	*next++ = (struct override){ "interval", "1d" };
	if (plugin_path)
		*next++ = (struct override){ "plugin_path", plugin_path };
	/* With a command, `pid` is optional, so system-wide probes can run for its duration. */
	if (pid)
		*next++ = (struct override){ "pid", pid, .optional = arguments->command };
	if (arguments->command)
		*next++ = (struct override){ "children", "true", .optional = true };
	if (arguments->cgroup)
		*next++ = (struct override){ "cgroup", arguments->cgroup };
	if (has_by_setting(arguments))
		*next++ = (struct override){ "max_series", MAX_SERIES_WITH_BY, .optional = true };
	if (arguments->format)
		*next++ = (struct override){ "format", arguments->format };
	for (size_t i = 0; i < arguments->setting_count; i++)
		*next++ = (struct override){ arguments->settings[i].key,
					     arguments->settings[i].value };
	return overrides;
}

/* Joins the config file's plugin_path with commas, for use as an override value. */
static void join_plugin_path(const struct config *global_options, struct probed_text *list)
{
	for (size_t i = 0;
	     global_options->options.plugin_path && global_options->options.plugin_path[i]; i++)
		probed_text_printf(list, "%s%s", i ? "," : "", global_options->plugin_dirs[i]);
}

struct config *adhoc_load_globals(const struct arguments *arguments,
				  const struct config *global_options)
{
	AUTO(error_list_free) struct error_list errors = { 0 };
	AUTO_FREE struct override *overrides = NULL;
	AUTO_TEXT struct probed_text plugin_path = { 0 };
	struct config *globals;

	join_plugin_path(global_options, &plugin_path);
	overrides = make_overrides(arguments, NULL, plugin_path.data);
	globals = config_load_global_options(&(struct config_source){ SOURCE_NAME, "", overrides },
					     &errors);
	error_list_log(&errors);
	return globals;
}

static void log_unfiltered_probes(const struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->probe_count; i++) {
		const struct probed_instance *const instance = pipeline->probes[i]->instance;

		if (!(instance->plugin->flags & PROBED_PER_TASK) && !instance->common.cgroup &&
		    isatty(STDERR_FILENO))
			probed_log(instance, PROBED_INFO,
				   "measures the whole machine, not only the target");
	}
}

/* Leaves the cursor at the start of the line, so that an event overwrites it. */
static void show_progress(evutil_socket_t fd, short what, void *context)
{
	const struct run *const run = context;
	const uint64_t elapsed = (probed_now() - run->start + PROBED_SECOND / 2) / PROBED_SECOND;
	AUTO_TEXT struct probed_text total = { 0 };

	if (run->arguments->duration) {
		probed_text_string(&total, " of ");
		probed_text_quantity(&total, run->arguments->duration, "ns");
	}
	fprintf(stderr, ERASE_LINE "Measuring: %" PRIu64 " s%s. Ctrl-C reports now.\r", elapsed,
		total.data ?: "");
}

static void on_stop_event(evutil_socket_t fd, short what, void *context)
{
	const struct run *const run = context;

	daemon_request_stop(run->daemon);
}

/* The write end of a pipe polls as readable once the reader, such as `head`, has closed it. */
static bool is_stdout_pipe(void)
{
	struct stat file;

	return !fstat(STDOUT_FILENO, &file) && S_ISFIFO(file.st_mode) &&
	       (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY;
}

static void run_measurement(struct run *run, int target_fd)
{
	struct event_base *const loop = daemon_get_pipeline(run->daemon)->loop;
	struct event *const target_exit =
		check_allocation(event_new(loop, target_fd, EV_READ, on_stop_event, run));
	struct event *const pipe_closed =
		check_allocation(event_new(loop, STDOUT_FILENO, EV_READ, on_stop_event, run));
	struct event *const progress =
		check_allocation(event_new(loop, -1, EV_PERSIST, show_progress, run));
	/* A progress line would interleave with the command's output. */
	const bool shows_progress = !run->arguments->command && isatty(STDERR_FILENO);
	const struct timeval period = make_timeval(PROBED_SECOND);

	run->start = probed_now();
	if (target_fd >= 0)
		event_add(target_exit, NULL);
	if (!run->arguments->command && is_stdout_pipe())
		event_add(pipe_closed, NULL);
	if (shows_progress) {
		show_progress(-1, 0, run);
		event_add(progress, &period);
	}
	daemon_run(run->daemon, run->arguments->duration);
	if (shows_progress)
		fputs("\r" ERASE_LINE, stderr);
	event_free(progress);
	event_free(pipe_closed);
	event_free(target_exit);
}

static int finish_run(const struct run *run)
{
	if (daemon_shut_down(run->daemon, EXIT_FAILURE))
		return EXIT_SUCCESS;
	log_error("the report is incomplete");
	return EXIT_FAILURE;
}

static struct daemon *start_daemon(const struct run *run, pid_t target)
{
	AUTO_FREE char *pid = target ? format_string("%d", target) : NULL;
	AUTO_TEXT struct probed_text plugin_path = { 0 };
	AUTO_FREE struct override *overrides = NULL;
	struct daemon *daemon;

	join_plugin_path(run->global_options, &plugin_path);
	overrides = make_overrides(run->arguments, pid, plugin_path.data);
	daemon = daemon_start(&(struct config_source){ SOURCE_NAME, run->preset, overrides },
			      DAEMON_ONCE);
	if (daemon && (target || run->arguments->cgroup))
		log_unfiltered_probes(daemon_get_pipeline(daemon));
	return daemon;
}

static int open_target(pid_t pid)
{
	const int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (fd < 0)
		log_error("there is no process %d%s", pid,
			  kill(pid, 0) && errno == ESRCH
				  ? ""
				  : "; -p takes a process's id, not a thread's");
	return fd;
}

static int measure_command(struct run *run)
{
	AUTO_CLOSE int target_fd = -1;
	struct child child;
	bool timed_out;
	int status;

	if (!child_fork(&child, run->arguments->command))
		return child.status;
	target_fd = open_target(child.pid);
	run->daemon = target_fd < 0 ? NULL : start_daemon(run, child.pid);
	if (!run->daemon) {
		child_cancel(&child);
		return EXIT_FAILURE;
	}
	child_release(&child);
	run_measurement(run, target_fd);
	timed_out =
		run->arguments->duration && probed_now() - run->start >= run->arguments->duration;
	status = finish_run(run);
	child_terminate(&child);
	child_wait(&child);
	return timed_out && child.terminated ? status : child.status ?: status;
}

int adhoc_run(const struct arguments *arguments, const struct config *global_options,
	      const char *preset)
{
	struct run run = { arguments, global_options, preset };
	AUTO_CLOSE const int target_fd = arguments->pid ? open_target(arguments->pid) : -1;

	if (arguments->command)
		return measure_command(&run);
	if (arguments->pid && target_fd < 0)
		return EXIT_FAILURE;
	run.daemon = start_daemon(&run, arguments->pid);
	if (!run.daemon)
		return EXIT_FAILURE;
	run_measurement(&run, target_fd);
	return finish_run(&run);
}
