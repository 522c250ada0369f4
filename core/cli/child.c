// SPDX-License-Identifier: BSD-2-Clause
#include "cli/child.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

/* Ctrl-C also signals the child, so allow it time to exit before sending SIGTERM. */
#define EXIT_POLL_COUNT 20
#define EXIT_POLL_PERIOD_NS (10 * PROBED_MS)

static bool is_program(const char *path)
{
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode) && !access(path, X_OK);
}

/* execvp() calls execve() on each PATH entry, and the probes would count every failed call. */
static char *find_program(const char *name)
{
	AUTO_FREE char *list = copy_string(getenv("PATH") ?: _PATH_DEFPATH);
	char *rest = list;

	if (strchr(name, '/'))
		return access(name, F_OK) ? NULL : copy_string(name);
	for (const char *dir; (dir = strsep(&rest, ":"));) {
		AUTO_FREE char *path = format_string("%s/%s", *dir ? dir : ".", name);

		if (is_program(path))
			return TAKE(path, NULL);
	}
	return NULL;
}

static _Noreturn void exec_after_barrier(int barrier, const char *program, char *const *command)
{
	char byte;

	if (read(barrier, &byte, 1) == 1) {
		execvp(program, command);
		log_error("cannot run %s: %s", program, strerror(errno));
	}
	_exit(EXIT_CANNOT_RUN);
}

static bool log_exec_error(char *const *command, const char *error_message)
{
	log_error("cannot run %s: %s", command[0], error_message);
	return false;
}

bool child_fork(struct child *child, char *const *command)
{
	AUTO_FREE char *program = find_program(command[0]);
	int barrier[2];

	*child = (struct child){ .status = program ? EXIT_CANNOT_RUN : EXIT_NOT_FOUND };
	if (!program)
		return log_exec_error(command, "no such command");
	if (!is_program(program))
		return log_exec_error(command, "it is not an executable file");
	if (pipe2(barrier, O_CLOEXEC) || (child->pid = fork()) < 0)
		return log_exec_error(command, strerror(errno));
	if (!child->pid) {
		close(barrier[1]);
		exec_after_barrier(barrier[0], program, command);
	}
	/* If SIGCHLD is ignored, the kernel discards the child's exit status. */
	signal(SIGCHLD, SIG_DFL);
	close(barrier[0]);
	child->barrier = barrier[1];
	return true;
}

static bool reap_child(struct child *child, int flags)
{
	int status;

	if (child->reaped || waitpid(child->pid, &status, flags) != child->pid)
		return child->reaped;
	child->reaped = true;
	child->status =
		WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}

void child_release(struct child *child)
{
	if (write(child->barrier, "", 1) < 0)
		log_error("the child process exited before execve()");
	close(child->barrier);
}

void child_cancel(struct child *child)
{
	close(child->barrier);
	child_wait(child);
}

void child_terminate(struct child *child)
{
	for (int poll_count = 0; poll_count < EXIT_POLL_COUNT; poll_count++) {
		if (reap_child(child, WNOHANG))
			return;
		sleep_ns(EXIT_POLL_PERIOD_NS);
	}
	child->terminated = !kill(child->pid, SIGTERM);
}

void child_wait(struct child *child)
{
	while (!reap_child(child, 0) && errno == EINTR)
		;
}
