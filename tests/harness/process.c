// SPDX-License-Identifier: BSD-2-Clause
/* Child processes. Each child leads a process group, and its output is captured in files. */
#include "harness.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NOBODY 65534
#define MAX_PRINTED_BYTES 6000

static struct capture capture_open(void)
{
	char *path = format_text("%s", get_temp_path("output.XXXXXX"));

	return (struct capture){ .fd = defer_close(mkostemp(path, O_APPEND | O_CLOEXEC)) };
}

static const char *capture_read(struct capture *capture)
{
	struct stat status;
	ssize_t read_size;

	if (fstat(capture->fd, &status) < 0)
		abort();
	capture->text = realloc(capture->text, status.st_size + 1);
	if (!capture->text)
		abort();
	read_size = pread(capture->fd, capture->text + capture->length,
			  status.st_size - capture->length, (off_t)capture->length);
	capture->length += read_size > 0 ? read_size : 0;
	capture->text[capture->length] = '\0';
	return capture->text;
}

const char *get_stdout(struct process *process)
{
	return capture_read(&process->out);
}

const char *get_stderr(struct process *process)
{
	return capture_read(&process->err);
}

static void print_capture(const struct process *process, const char *stream,
			  struct capture *capture)
{
	const char *text = capture_read(capture);

	if (capture->length > MAX_PRINTED_BYTES)
		text += capture->length - MAX_PRINTED_BYTES;
	if (*text)
		fprintf(stderr, "--- %s of %s (%d):\n%s\n", stream, process->name, process->pid,
			text);
}

static void destroy_process(void *argument)
{
	struct process *process = argument;

	/*
	 * The leader is reaped only here, so its pid cannot have been reused by an unrelated
	 * process.
	 */
	kill(-process->pid, SIGKILL);
	kill(process->pid, SIGKILL);
	waitpid(process->pid, NULL, 0);
	if (has_test_failed()) {
		if (getenv("PROBED_TEST_VERBOSE"))
			print_capture(process, "output", &process->out);
		print_capture(process, "errors", &process->err);
	}
	json_decref(process->records);
	free(process->out.text);
	free(process->err.text);
}

static void set_up_child(const struct process *process, bool new_pid_namespace)
{
	/* A failed assertion must abort the child instead of continuing with the next test. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	MUST(setsid());
	MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
	MUST(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO));
	MUST(dup2(process->out.fd, STDOUT_FILENO));
	MUST(dup2(process->err.fd, STDERR_FILENO));
	if (new_pid_namespace) {
		MUST(unshare(CLONE_NEWNS));
		MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
		MUST(mount("proc", "/proc", "proc", 0, NULL));
	}
}

struct process *process_fork(const char *name, bool new_pid_namespace)
{
	struct process *process = allocate_zeroed(sizeof(*process));

	process->name = name;
	process->out = capture_open();
	process->err = capture_open();
	fflush(NULL);
	if (new_pid_namespace)
		process->pid = (pid_t)MUST(syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0));
	else
		process->pid = MUST(fork());
	if (process->pid == 0) {
		set_up_child(process, new_pid_namespace);
		return NULL;
	}
	defer_cleanup(destroy_process, process);
	return process;
}

struct process *process_launch(struct launch launch)
{
	struct process *process =
		process_fork(format_text("%s", launch.argv[0]), launch.new_pid_namespace);

	if (process)
		return process;
	if (launch.prepare)
		launch.prepare(launch.context);
	execvp(launch.argv[0], (char *const *)launch.argv);
	perror(launch.argv[0]);
	_exit(127);
}

bool process_has_exited(struct process *process)
{
	siginfo_t info = { 0 };

	MUST(waitid(P_PID, process->pid, &info, WEXITED | WNOHANG | WNOWAIT));
	process->ended = info.si_pid != 0;
	process->status = info.si_status + (process->ended && info.si_code != CLD_EXITED ? 128 : 0);
	return process->ended;
}

struct process *process_wait(struct process *process)
{
	wait_until(process_has_exited(process));
	return process;
}

struct process *process_kill(struct process *process, int signal)
{
	MUST(kill(process->pid, signal));
	return process_wait(process);
}

void drop_privilege(void *unused)
{
	if (geteuid() != 0)
		return;
	MUST(setgroups(0, NULL));
	MUST(setgid(NOBODY));
	MUST(setuid(NOBODY));
	MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

/* After an exec, root's capabilities equal the bounding set. */
void drop_capabilities(void *unused)
{
	for (int number = 0; geteuid() == 0 && prctl(PR_CAPBSET_READ, number) >= 0; number++)
		if (number != CAP_DAC_READ_SEARCH)
			MUST(prctl(PR_CAPBSET_DROP, number));
}

void wait_for_state(const struct process *process, char state)
{
	const char *const path = format_text("/proc/%d/stat", process->pid);

	wait_until(strrchr(read_file(path), ')')[2] == state);
}

void wait_for_sleep_in(const struct process *process, const char *function)
{
	const char *const path = format_text("/proc/%d/wchan", process->pid);

	wait_until(strstr(read_file(path), function));
}
