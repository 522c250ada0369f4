// SPDX-License-Identifier: BSD-2-Clause
#include "support.h"

#include <netinet/in.h>
#include <sys/un.h>

#define format_arguments(pattern)                               \
	({                                                      \
		va_list args;                                   \
		va_start(args, pattern);                        \
		const char *text = vformat_text(pattern, args); \
		va_end(args);                                   \
		text;                                           \
	})

const char *format_feed_config_at(const char *orders, const char *sinks)
{
	return format_text(
		"interval = '50ms';\nplugin_path = '%s';\n"
		"probes = { feed = { path = '%s'; max_series = 20000; max_events = 100000; }; };\n"
		"sinks = {\n" JSON_SINK "\n%s\n};\n",
		get_build_path("tests/sinks"), get_temp_path(orders), sinks);
}

const char *format_feed_config(const char *sinks, ...)
{
	return format_feed_config_at("orders", format_arguments(sinks));
}

void write_feed_command(const char *orders, const struct feed_command *order)
{
	const int fd = MUST(open(get_temp_path(orders), O_WRONLY | O_APPEND | O_CREAT, 0600));

	assert_int_equal(write(fd, order, sizeof(*order)), sizeof(*order));
	close(fd);
}

static void call_in_bursts(void *unused)
{
	set_comm(HOSTILE);
	for (int i = 0; i < WORKLOAD_CALLS; i++) {
		getppid();
		if (i % 10000 == 0)
			sleep_for_ns(30 * MS); /* so that the calls span intervals */
	}
}

struct process *measure_workload(const char *sinks, ...)
{
	struct process *const work = workload_start(call_in_bursts, NULL);
	struct process *const probed = daemon_start(
		"interval = '50ms';\nprobes = { api = { plugin = 'syscall-latency'; pid = %d;\n"
		"syscalls = 'getppid'; by = 'comm'; }; };\nsinks = {\n" JSON_SINK "\n%s\n};\n",
		work->pid, format_arguments(sinks));

	workload_finish(work);
	wait_until(get_total(probed, "syscall_latency") == WORKLOAD_CALLS);
	return probed;
}

const char *read_file_if_exists(const char *path)
{
	return access(path, F_OK) ? "" : read_file(path);
}

uint64_t sum_lines(const char *text, const char *mark, const char *key)
{
	uint64_t sum = 0;

	for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
		const char *const found = memmem(text, end - text, key, strlen(key));

		if (found && memmem(text, end - text, mark, strlen(mark)))
			sum += strtoull(found + strlen(key), NULL, 10);
	}
	return sum;
}

static int open_server_socket(int type, const struct sockaddr *address, socklen_t size)
{
	const int fd =
		defer_close(socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	MUST(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	MUST(bind(fd, address, size));
	if (type == SOCK_STREAM)
		MUST(listen(fd, 8));
	return fd;
}

int serve_port(int type, int port)
{
	const struct sockaddr_in address = make_loopback_address(port);

	return open_server_socket(type, (const struct sockaddr *)&address, sizeof(address));
}

int serve_path(int type, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	unlink(path);
	return open_server_socket(type, (const struct sockaddr *)&address, sizeof(address));
}

int open_connection(int port)
{
	return defer_close(connect_to_port(port));
}

const char *send_http_request(int port, const char *request)
{
	const int fd = connect_to_port(port);
	char block[65536], *response;
	size_t length;
	FILE *const stream = open_memstream(&response, &length);
	ssize_t read_size;

	MUST(send(fd, request, strlen(request), MSG_NOSIGNAL));
	while ((read_size = read(fd, block, sizeof(block))) > 0)
		fwrite(block, 1, read_size, stream);
	fclose(stream);
	close(fd);
	defer_cleanup(free, response);
	return response;
}
