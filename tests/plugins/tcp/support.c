// SPDX-License-Identifier: BSD-2-Clause
#include "support.h"

#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>

static int open_current_namespace(void)
{
	return defer_close(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
}

static void restore_namespace(void *namespace_fd)
{
	setns(*(int *)namespace_fd, CLONE_NEWNET);
}

int enter_new_namespace(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int *previous_fd = allocate_zeroed(sizeof(*previous_fd));

	*previous_fd = open_current_namespace();
	defer_cleanup(restore_namespace, previous_fd);
	MUST(unshare(CLONE_NEWNET));
	MUST(ioctl(defer_close(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), SIOCSIFFLAGS,
		   &request));
	return open_current_namespace();
}

void enter_namespace(int namespace_fd)
{
	MUST(setns(namespace_fd, CLONE_NEWNET));
}

void run_shell(const char *command, ...)
{
	struct process *shell;
	va_list arguments;

	va_start(arguments, command);
	command = vformat_text(command, arguments);
	va_end(arguments);
	shell = run_command("sh", "-ec", format_text("PATH=$PATH:/usr/sbin; %s", command));
	if (shell->status)
		fail_test("%s: %s", command, get_stderr(shell));
}

/* Each protocol has a line of names and then a line of values. */
uint64_t read_tcp_counter(const char *file, const char *name)
{
	const char *names = strstr(read_file(format_text("/proc/self/net/%s", file)), "Tcp");
	const char *position = strstr(names, format_text(" %s ", name));
	const char *values = strchr(strchr(names, '\n'), ':') + 1;
	unsigned int column = 0;

	assert_non_null(position);
	for (; names < position; names++)
		column += *names == ' ';
	return parse_number_after(values, "", column);
}

static struct addrinfo *parse_address(const char *host, int port)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	struct addrinfo *address;
	char service[8];

	snprintf(service, sizeof(service), "%d", port);
	assert_int_equal(getaddrinfo(host, service, &hints, &address), 0);
	return address;
}

int open_listener(const char *host, int port, int backlog)
{
	struct addrinfo *address = parse_address(host, port);
	const int fd = MUST(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));

	MUST(bind(fd, address->ai_addr, address->ai_addrlen));
	MUST(listen(fd, backlog));
	freeaddrinfo(address);
	return fd;
}

int start_connect(const char *host, int port)
{
	struct addrinfo *address = parse_address(host, port);
	const int fd =
		MUST(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));

	assert_int_equal(connect(fd, address->ai_addr, address->ai_addrlen), -1);
	assert_int_equal(errno, EINPROGRESS);
	freeaddrinfo(address);
	return fd;
}

int finish_connect(int fd)
{
	socklen_t size = sizeof(int);
	int error;

	assert_int_equal(poll(&(struct pollfd){ fd, POLLOUT }, 1, TIMEOUT_NS / MS), 1);
	MUST(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size));
	MUST(fcntl(fd, F_SETFL, 0));
	return error;
}

int connect_to_host(const char *host, int port)
{
	const int fd = start_connect(host, port);

	assert_int_equal(finish_connect(fd), 0);
	return fd;
}

struct connection connect_and_accept(int listener_fd, const char *host, int port)
{
	const int client_fd = connect_to_host(host, port);

	return (struct connection){ client_fd,
				    MUST(accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC)) };
}

void exchange_bytes(struct connection connection, unsigned int count)
{
	char byte = 0;

	while (count--) {
		assert_int_equal(write(connection.client_fd, &byte, 1), 1);
		assert_int_equal(read(connection.server_fd, &byte, 1), 1);
		assert_int_equal(write(connection.server_fd, &byte, 1), 1);
		assert_int_equal(read(connection.client_fd, &byte, 1), 1);
	}
}

void reset_connection(int fd)
{
	const struct linger linger = { .l_onoff = true };

	MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	close(fd);
}

struct tcp_info get_tcp_info(int fd)
{
	struct tcp_info info;

	MUST(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }));
	return info;
}

void run_short_connections(int port, int backlog, unsigned int count)
{
	const int listener_fd = open_listener("127.0.0.1", port, backlog);

	while (count--) {
		const struct connection connection =
			connect_and_accept(listener_fd, "127.0.0.1", port);

		exchange_bytes(connection, 1);
		reset_connection(connection.client_fd);
		close(connection.server_fd);
	}
	close(listener_fd);
}
