// SPDX-License-Identifier: BSD-2-Clause
/* Starts, reloads and stops the daemon with the sd_notify protocol, as a service manager does. */
#include "harness.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static const char *make_unique_path(const char *suffix)
{
	static unsigned int serial;

	return get_temp_path(format_text("probed%u.%s", ++serial, suffix));
}

__attribute__((__format__(printf, 2, 0))) static const char *
write_config(const char *path, const char *config, va_list args)
{
	char *text = vformat_text(config, args);

	for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
		*quote = '"';
	write_file(path, "%s", text);
	return path;
}

const char *write_config_file(const char *config, ...)
{
	const char *path;
	va_list args;

	va_start(args, config);
	path = write_config(make_unique_path("conf"), config, args);
	va_end(args);
	return path;
}

static int open_notify_socket(const char *path)
{
	const int fd = defer_close(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	MUST(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	MUST(chmod(path, 0666));
	return fd;
}

static bool receive_ready_notice(struct process *probed)
{
	const bool ended = process_has_exited(probed);
	char notice[4096];
	ssize_t length;

	while ((length = recv(probed->channel, notice, sizeof(notice), 0)) > 0)
		if (memmem(notice, length, "READY=1", strlen("READY=1")))
			return true;
	if (ended)
		fail_test("the daemon ended with status %d before it was ready", probed->status);
	return false;
}

static const char *const *append_config_argument(const char *const *command, const char *path)
{
	const char **argv;
	size_t count = 0;

	while (command[count])
		count++;
	argv = allocate_zeroed((count + 3) * sizeof(*argv));
	memcpy(argv, command, count * sizeof(*argv));
	argv[count] = "-c";
	argv[count + 1] = path;
	return argv;
}

struct process *daemon_launch(struct launch launch, const char *config_path)
{
	const char *socket_path = make_unique_path("notify");
	const int channel = open_notify_socket(socket_path);
	struct process *probed;

	launch.argv = append_config_argument(launch.argv ? launch.argv : ARGV(PROBED), config_path);
	setenv("NOTIFY_SOCKET", socket_path, 1);
	probed = process_launch(launch);
	unsetenv("NOTIFY_SOCKET");
	probed->config = config_path;
	probed->channel = channel;
	wait_until(receive_ready_notice(probed));
	return probed;
}

struct process *daemon_start(const char *config, ...)
{
	const char *path;
	va_list args;

	va_start(args, config);
	path = write_config(make_unique_path("conf"), config, args);
	va_end(args);
	return daemon_launch((struct launch){ 0 }, path);
}

void daemon_send_sighup(struct process *probed)
{
	MUST(kill(probed->pid, SIGHUP));
	wait_until(receive_ready_notice(probed));
}

void daemon_reload(struct process *probed, const char *config, ...)
{
	va_list args;

	va_start(args, config);
	write_config(probed->config, config, args);
	va_end(args);
	daemon_send_sighup(probed);
}

void daemon_stop(struct process *probed)
{
	if (process_kill(probed, SIGTERM)->status != 0)
		fail_test("the daemon ended with status %d", probed->status);
}
