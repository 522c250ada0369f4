// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of the reconnecting transport, against servers that are down, restart, change address or
 * stop reading.
 */
#include "support.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

struct server {
	int type;
	int port; /* 0 for a local socket */
	int fd, connection;
	char line[256];
	size_t length;
	uint64_t calls;
};

static const char *format_server_address(const struct server *server)
{
	if (!server->port)
		return get_temp_path("server");
	return format_text("%s://127.0.0.1:%d", server->type == SOCK_STREAM ? "tcp" : "udp",
			   server->port);
}

static void server_start(struct server *server)
{
	server->fd = server->port ? serve_port(server->type, server->port)
				  : serve_path(server->type, get_temp_path("server"));
	server->connection = server->type == SOCK_STREAM ? -1 : server->fd;
}

/* Replaces the sockets with /dev/null, because the harness closes the descriptors later. */
static void server_stop(struct server *server)
{
	const int null_fd = defer_close(open("/dev/null", O_RDONLY | O_CLOEXEC));

	MUST(dup3(null_fd, server->fd, O_CLOEXEC));
	MUST(dup3(null_fd, server->connection, O_CLOEXEC));
	server->length = 0;
}

/* Fails the test on a partial or malformed line. */
static void parse_byte(struct server *server, char byte)
{
	char *end;

	assert_true(server->length < sizeof(server->line));
	server->line[server->length++] = byte;
	if (byte != '\n')
		return;
	assert_memory_equal(server->line, "probed.feed.calls.", strlen("probed.feed.calls."));
	server->calls += strtoull((char *)memchr(server->line, ':', server->length) + 1, &end, 10);
	assert_memory_equal(end, "|c\n", 3);
	server->length = 0;
}

static uint64_t receive_calls(struct server *server)
{
	char block[65536];
	ssize_t size;

	if (server->connection < 0) {
		server->connection = accept4(server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (server->connection >= 0)
			defer_close(server->connection);
	}
	while ((size = recv(server->connection, block, sizeof(block), 0)) > 0)
		for (ssize_t i = 0; i < size; i++)
			parse_byte(server, block[i]);
	return server->calls;
}

static const char *format_sink_config(const char *address)
{
	return format_text("statsd = { address = '%s'; probes = 'feed'; };", address);
}

/* Feeds three intervals, and waits for a sink error in each. */
static void feed_during_outage(struct process *probed, size_t outage_count)
{
	for (int i = 0; i < 3; i++) {
		const uint64_t failures = get_total(probed, "sink_errors sink=statsd");

		feed_samples(FEED_CALLS, 10, .who = "a");
		wait_until(get_total(probed, "sink_errors sink=statsd") > failures);
	}
	wait_until(count_occurrences(get_stderr(probed), "cannot send") == outage_count);
}

static void check_restart(struct server server)
{
	struct process *const probed =
		start_feed_daemon("%s", format_sink_config(format_server_address(&server)));

	feed_during_outage(probed, 1);
	server_start(&server);
	wait_until(receive_calls(&server) == 30);

	server_stop(&server);
	feed_during_outage(probed, 2);
	server_start(&server);
	wait_until(receive_calls(&server) == 60);

	daemon_stop(probed);
	assert_int_equal(receive_calls(&server), 60);
	assert_int_equal(count_occurrences(get_stderr(probed), "cannot send"), 2);
	assert_int_equal(get_total(probed, "sink_dropped"), 0);
}

TEST(test_totals_are_delivered_after_outage_over_tcp)
{
	check_restart((struct server){ SOCK_STREAM, find_free_port() });
}

TEST(test_totals_are_delivered_after_outage_over_udp)
{
	check_restart((struct server){ SOCK_DGRAM, find_free_port() });
}

TEST(test_totals_are_delivered_after_outage_over_unix_stream)
{
	check_restart((struct server){ SOCK_STREAM });
}

TEST(test_totals_are_delivered_after_outage_over_unix_datagrams)
{
	check_restart((struct server){ SOCK_DGRAM });
}

/* Returns the number of calls needed to fill every buffer between the sink and the server. */
static uint64_t feed_until_stuck(struct process *probed)
{
	uint64_t calls = 0;

	while (!get_total(probed, "sink_errors sink=statsd")) {
		assert_true(calls < 300000);
		feed_samples(FEED_CALLS, 1, .series = 3000, .who = { [0 ... 79] = 'x' });
		calls += 3000;
		wait_until(get_total(probed, "calls") == calls);
	}
	return calls;
}

static void check_stall(struct server server)
{
	server_start(&server);

	struct process *const probed =
		start_feed_daemon("%s", format_sink_config(format_server_address(&server)));
	const uint64_t calls = feed_until_stuck(probed);

	wait_until(strstr(get_stderr(probed), "not reading"));
	daemon_send_sighup(probed);
	wait_until(receive_calls(&server) == calls);
	daemon_stop(probed);
	assert_int_equal(receive_calls(&server), calls);
}

TEST(test_stalled_server_loses_nothing_over_tcp)
{
	check_stall((struct server){ SOCK_STREAM, find_free_port() });
}

TEST(test_stalled_server_loses_nothing_over_udp)
{
	check_stall((struct server){ SOCK_DGRAM, find_free_port() });
}

TEST(test_stalled_server_loses_nothing_over_unix_datagrams)
{
	check_stall((struct server){ SOCK_DGRAM });
}

TEST(test_data_unread_by_killed_server_is_counted)
{
	struct server server = { SOCK_STREAM };

	server_start(&server);

	struct process *const probed =
		start_feed_daemon("%s", format_sink_config(format_server_address(&server)));
	const uint64_t calls = feed_until_stuck(probed);

	server.connection = server.fd;
	server_stop(&server);
	server_start(&server);
	wait_until(receive_calls(&server) && get_total(probed, "sink_dropped sink=statsd"));
	daemon_stop(probed);
	assert_in_range(receive_calls(&server), 1, calls - 1);
}

/* The data is too small to fill a buffer, so no write fails. */
TEST(test_unread_small_writes_are_all_counted)
{
	struct server server = { SOCK_STREAM };

	server_start(&server);

	struct process *const probed =
		start_feed_daemon("%s", format_sink_config(format_server_address(&server)));

	for (uint64_t calls = 1; calls <= 5; calls++) {
		feed_samples(FEED_CALLS, 1, .who = { (char)('a' + calls) });
		wait_until(get_total(probed, "calls") == calls);
	}
	server.connection = server.fd;
	server_stop(&server);
	server_start(&server);
	wait_until(receive_calls(&server) + get_total(probed, "sink_dropped sink=statsd") == 5);
}

TEST(test_stalled_server_does_not_block_shutdown)
{
	struct server server = { SOCK_STREAM };

	server_start(&server);

	struct process *const probed =
		start_feed_daemon("%s", format_sink_config(format_server_address(&server)));

	feed_until_stuck(probed);
	daemon_stop(probed);
	assert_lacks(get_stderr(probed), "is stuck");
	assert_contains(get_stderr(probed), "records dropped");
}

static void use_own_hosts_file(void *path)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount(path, "/etc/hosts", NULL, MS_BIND, NULL))
		_exit(1);
}

/* Rewrites the file without truncation, because an empty file would make the daemon query DNS. */
static void set_host_address(const char *hosts, const char *address)
{
	const int fd = defer_close(open(hosts, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));

	MUST(dprintf(fd, "%s metrics.test\n", address));
}

ROOT_TEST(test_host_name_is_resolved_again_on_reconnect)
{
	struct server server = { SOCK_STREAM, find_free_port() };
	const char *const hosts = get_temp_path("hosts");
	const char *const config = format_feed_config(
		"%s", format_sink_config(format_text("tcp://metrics.test:%d", server.port)));

	server_start(&server);
	set_host_address(hosts, "127.0.0.2");

	struct process *const probed = daemon_launch(
		(struct launch){ .prepare = use_own_hosts_file, .context = (void *)hosts },
		write_config_file("%s", config));

	feed_during_outage(probed, 1);
	set_host_address(hosts, "127.0.0.1");
	wait_until(receive_calls(&server) == 30);
}
