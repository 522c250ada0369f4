// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/helper.h"

#include "base/memory.h"
#include "base/timed_call.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

const char *helper_get_path(void)
{
	return secure_getenv("PROBED_SYMBOL_HELPER") ?: PKGLIBEXECDIR "/probed-symbols";
}

/*
 * The helper inherits only `socket` and `current_file_fd`: no terminal, environment or other
 * descriptor.
 */
static int spawn_process(pid_t *pid, int socket, int current_file_fd)
{
	char *const argv[] = { (char *)helper_get_path(), NULL };
	const int temporary_fd =
		(socket > current_file_fd ? socket : current_file_fd) + HELPER_CURRENT_FILE_FD;
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int error;

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, current_file_fd, temporary_fd);
	posix_spawn_file_actions_adddup2(&files, socket, HELPER_SOCKET);
	posix_spawn_file_actions_adddup2(&files, temporary_fd, HELPER_CURRENT_FILE_FD);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_addclosefrom_np(&files, HELPER_CURRENT_FILE_FD + 1);

	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);

	error = posix_spawn(pid, argv[0], &files, &attributes, argv, &argv[1]);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return -error;
}

static int launch_helper(struct helper *helper)
{
	const struct timeval timeout = { .tv_sec = HELPER_TIMEOUT_SECONDS };
	AUTO_CLOSE const int current_file_fd = memfd_create("probed-current-file", MFD_CLOEXEC);
	int pair[2], error;
	void *shared;

	if (current_file_fd < 0 || ftruncate(current_file_fd, sizeof(*helper->current_file)) != 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
		return -errno;
	error = spawn_process(&helper->pid, pair[1], current_file_fd);
	close(pair[1]);
	if (error) {
		close(pair[0]);
		return error;
	}
	shared = mmap(NULL, sizeof(*helper->current_file), PROT_READ, MAP_SHARED, current_file_fd,
		      0);
	helper->current_file = check_allocation(shared == MAP_FAILED ? NULL : shared);
	helper->socket = pair[0];
	setsockopt(helper->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(helper->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	return 0;
}

static int receive_reply(struct helper *helper)
{
	struct message reply;

	if (message_receive(helper->socket, &reply, &helper->reply, NULL) != 0 || reply.code > 0)
		return -EIO;
	return reply.code;
}

int helper_start(struct helper *helper)
{
	const int error = launch_helper(helper) ?: receive_reply(helper);

	if (error)
		helper_stop(helper);
	return error;
}

struct wait_request {
	pid_t pid;
	int status;
};

static void run_wait_request(void *context)
{
	struct wait_request *const request = context;

	waitpid(request->pid, &request->status, 0);
}

/* Returns the wait status, or 0. On a hung mount, even SIGKILL may not terminate the helper. */
static int kill_helper(pid_t pid)
{
	const struct timed_call call = { "a file of the symbol helper", run_wait_request,
					 .is_cleanup = true };
	struct wait_request request = { pid };

	/*
	 * If kill() is not permitted, the helper exits on its own SIGALRM or on the closed socket.
	 */
	if (kill(pid, SIGKILL) != 0 || timed_call_run(&call, &request, sizeof(request)) == -EAGAIN)
		waitpid(pid, &request.status, WNOHANG);
	return request.status;
}

struct helper_exit_status helper_stop(struct helper *helper)
{
	const uint32_t current_file = helper->pid ? *helper->current_file : FILE_NONE;
	int status = 0;

	if (helper->pid) {
		close(helper->socket);
		status = kill_helper(helper->pid);
		munmap((void *)helper->current_file, sizeof(*helper->current_file));
	}
	probed_text_free(&helper->reply);
	*helper = (struct helper){ 0 };
	return (struct helper_exit_status){ current_file,
					    WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL };
}

int helper_send_request(struct helper *helper, const struct message *request, const void *body,
			int fd)
{
	return message_send(helper->socket, request, body, fd) == 0 ? receive_reply(helper) : -EIO;
}
