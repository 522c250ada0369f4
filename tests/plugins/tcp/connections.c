// SPDX-License-Identifier: BSD-2-Clause
/* The tcp probe on loopback. The daemon stays outside the namespace that it measures. */
#include "support.h"

#include <sys/socket.h>

/* Unusual, because the daemon also sees the machine's other connections. */
#define PORT 19471
#define CLOSED_PORT 19472
#define OTHER_PORT 19473
#define PORTS "ports = [ 19471, 19472 ];"

static int host_namespace_fd, test_namespace_fd;

static void create_test_namespace(void)
{
	host_namespace_fd = defer_close(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
	test_namespace_fd = enter_new_namespace();
}

static struct process *start_probes(const char *probes)
{
	struct process *probed;

	enter_namespace(host_namespace_fd);
	probed = daemon_start(WITH_PROBES("%s"), probes);
	enter_namespace(test_namespace_fd);
	return probed;
}

static struct connection open_kept_connection(int listener_fd, const char *host, int port)
{
	const struct connection connection = connect_and_accept(listener_fd, host, port);

	return (struct connection){ defer_close(connection.client_fd),
				    defer_close(connection.server_fd) };
}

ROOT_TEST(test_connects_and_failures_are_counted_by_peer)
{
	struct process *probed;
	uint64_t elapsed_ns;

	create_test_namespace();
	defer_close(open_listener("::", PORT, 100));
	defer_close(open_listener("::", OTHER_PORT, 100));
	probed = start_probes("tcp = { " PORTS " };");
	elapsed_ns = get_time_ns();
	for (int i = 0; i < 10; i++) {
		reset_connection(connect_to_host("127.0.0.7", PORT));
		reset_connection(connect_to_host("::ffff:127.0.0.7", PORT));
		reset_connection(connect_to_host("::1", PORT));
		reset_connection(connect_to_host("::1", OTHER_PORT));
		assert_int_equal(finish_connect(defer_close(start_connect("::1", CLOSED_PORT))),
				 ECONNREFUSED);
	}
	elapsed_ns = get_time_ns() - elapsed_ns;
	daemon_stop(probed);

	assert_int_equal(get_total(probed, "tcp_connect peer=127.0.0.7:%d", PORT), 20);
	assert_int_equal(get_total(probed, "tcp_connect peer=[[]::1]:%d", PORT), 10);
	assert_int_equal(get_total(probed, "tcp_connect"), 30);
	assert_in_range(get_total_ns(probed, "tcp_connect"), 30 * US, elapsed_ns);
	assert_int_equal(get_total(probed, "tcp_connect_failures peer=[[]::1]:%d", CLOSED_PORT),
			 10);
	assert_int_equal(get_total(probed, "tcp_connect_failures"),
			 read_tcp_counter("snmp", "AttemptFails"));
	assert_int_equal(get_total(probed, "lost reason=unmatched"), 0);
}

/* Each byte is acknowledged once, and its sample is the estimate from before it was sent. */
static void check_rtt_of_existing_connection(int backlog)
{
	uint64_t expected_ns = 0;
	struct connection connection;
	struct process *probed;

	create_test_namespace();
	connection =
		open_kept_connection(defer_close(open_listener("::1", PORT, backlog)), "::1", PORT);
	probed = start_probes("tcp = { " PORTS " };");
	for (int i = 0; i < 100; i++) {
		expected_ns += get_tcp_info(connection.client_fd).tcpi_rtt * US;
		exchange_bytes(connection, 1);
	}
	wait_until(get_tcp_info(connection.server_fd).tcpi_unacked == 0);
	daemon_stop(probed);

	assert_int_equal(get_total(probed, "tcp_rtt listener= peer=[[]::1]:%d", PORT), 100);
	assert_int_equal(get_total(probed, "tcp_rtt peer= listener=%d", PORT), 100);
	/* TCP_INFO rounds down to microseconds. */
	assert_in_range(get_total_ns(probed, "tcp_rtt listener="), expected_ns,
			expected_ns + 100 * US);
}

ROOT_TEST(test_rtt_of_existing_connection_matches_tcp_info)
{
	check_rtt_of_existing_connection(10);
}

ROOT_TEST(test_connection_of_listener_with_zero_backlog_is_incoming)
{
	check_rtt_of_existing_connection(0);
}

/* Fills an accept queue of two, and returns a third connect, whose SYN has been dropped. */
static int overflow_listener(int port)
{
	const uint64_t earlier_count = read_tcp_counter("netstat", "ListenOverflows");
	int fd;

	defer_close(connect_to_host("127.0.0.1", port));
	defer_close(connect_to_host("127.0.0.1", port));
	fd = start_connect("127.0.0.1", port);
	wait_until(read_tcp_counter("netstat", "ListenOverflows") > earlier_count);
	return fd;
}

ROOT_TEST(test_listen_overflows_match_the_kernel_counter)
{
	uint64_t earlier_count, open_count, connect_ns;
	int listener_fd, client_fd;
	struct process *probed;

	create_test_namespace();
	listener_fd = defer_close(open_listener("127.0.0.1", PORT, 1));
	close(overflow_listener(PORT));
	earlier_count = read_tcp_counter("netstat", "ListenOverflows");
	probed = start_probes("tcp = { ports = [ 19471, 19473 ]; slower_than = '900ms'; };");

	/* The listener is older than the probe, and stays open. */
	connect_ns = get_time_ns();
	client_fd = defer_close(start_connect("127.0.0.1", PORT));
	wait_until(get_total(probed, "tcp_listen_overflows") > 0);
	defer_close(accept(listener_fd, NULL, NULL));
	assert_int_equal(finish_connect(client_fd), 0);
	connect_ns = get_time_ns() - connect_ns;
	open_count = read_tcp_counter("netstat", "ListenOverflows") - earlier_count;

	/* This one is newer, and closes at once. */
	listener_fd = open_listener("127.0.0.1", OTHER_PORT, 1);
	close(overflow_listener(OTHER_PORT));
	close(listener_fd);
	daemon_stop(probed);

	assert_int_equal(get_total(probed, "tcp_listen_overflows listener=%d", PORT), open_count);
	assert_int_equal(get_total(probed, "tcp_listen_overflows listener=%d", OTHER_PORT),
			 read_tcp_counter("netstat", "ListenOverflows") - earlier_count -
				 open_count);
	assert_int_equal(get_total(probed, "tcp_retransmits peer=127.0.0.1:%d", PORT),
			 get_tcp_info(client_fd).tcpi_total_retrans);
	assert_in_range(get_total_ns(probed, "tcp_connect peer=127.0.0.1:%d", PORT), 900 * MS,
			connect_ns);
	assert_int_equal(count_events(probed, "tcp_connect type=event pid=%d peer=127.0.0.1:%d",
				      getpid(), PORT),
			 1);
	assert_int_equal(get_total(probed, "tcp_connect_failures peer=127.0.0.1:%d", OTHER_PORT),
			 1);
}

/* Returns once the peer has acknowledged each byte. The peer does not read them. */
static void send_acknowledged_bytes(int fd, unsigned int count)
{
	while (count--) {
		assert_int_equal(write(fd, "", 1), 1);
		wait_until(get_tcp_info(fd).tcpi_unacked == 0);
	}
}

/* Never reads, so only the scan and the listener can name the owner of its sockets. */
static void serve_without_reading(void *unused)
{
	const int listener_fd = open_listener("0.0.0.0", PORT, 10);
	int old_fd;

	set_comm("sender");
	wait_at_barrier();
	old_fd = MUST(accept(listener_fd, NULL, NULL));
	wait_at_barrier();
	send_acknowledged_bytes(old_fd, 3);
	send_acknowledged_bytes(MUST(accept(listener_fd, NULL, NULL)), 4);
	wait_at_barrier();
}

ROOT_TEST(test_filters_and_by_follow_the_socket_owner)
{
	const struct cgroup *cgroup = cgroup_new("server");
	struct process *server, *probed;
	int old_fd;

	create_test_namespace();
	server = workload_start(serve_without_reading, NULL);
	cgroup_enter(cgroup, server->pid);
	workload_step(server);
	old_fd = defer_close(connect_to_host("127.0.0.1", PORT));
	workload_step(server);
	probed = start_probes(format_text(
		"all = { plugin = 'tcp'; " PORTS " by = [ 'process', 'cgroup' ]; };"
		"client = { plugin = 'tcp'; pid = %d; };"
		"server = { plugin = 'tcp'; cgroup = '%s'; comm = 'sender'; slower_than = '1ns'; };",
		getpid(), cgroup->path));
	defer_close(connect_to_host("127.0.0.1", PORT));
	/* Each acknowledgement is processed while the other process, or none, is current. */
	workload_step(server);
	send_acknowledged_bytes(old_fd, 5);
	daemon_stop(probed);

	assert_int_equal(get_total(probed,
				   "tcp_rtt probe=all listener=%d pid=%d comm=sender cgroup=%s",
				   PORT, server->pid, cgroup->path),
			 7);
	assert_int_equal(get_total(probed, "tcp_rtt probe=all listener= pid=%d", getpid()), 5);
	assert_int_equal(get_total(probed, "tcp_connect probe=all pid=%d", getpid()), 1);
	assert_int_equal(get_total(probed, "tcp_rtt probe=client"), 5);
	assert_int_equal(get_total(probed, "tcp_connect probe=client"), 1);
	assert_int_equal(get_total(probed, "tcp_rtt probe=server"), 7);
	assert_int_equal(get_total(probed, "tcp_connect probe=server"), 0);
	assert_int_equal(count_events(probed, "tcp_rtt probe=server type=event tid=%d cgroup=%s",
				      server->pid, cgroup->path),
			 7);
}

static void serve_one_request(void *listener_fd)
{
	const int fd = MUST(accept(*(int *)listener_fd, NULL, NULL));
	char byte;

	assert_int_equal(read(fd, &byte, 1), 1);
	send_acknowledged_bytes(fd, 3);
	wait_at_barrier();
}

ROOT_TEST(test_worker_that_reads_owns_the_accepted_socket)
{
	struct process *worker, *probed;
	int listener_fd;

	create_test_namespace();
	listener_fd = defer_close(open_listener("127.0.0.1", PORT, 10));
	probed = start_probes("tcp = { " PORTS " by = 'process'; };");
	worker = workload_start(serve_one_request, &listener_fd);
	send_acknowledged_bytes(defer_close(connect_to_host("127.0.0.1", PORT)), 1);
	workload_step(worker);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "tcp_rtt listener=%d pid=%d", PORT, worker->pid), 3);
	assert_int_equal(get_total(probed, "tcp_rtt listener=%d", PORT), 3);
}

ROOT_TEST(test_reload_keeps_owners_and_counts_each_sample_once)
{
	struct connection connection;
	struct process *probed;

	create_test_namespace();
	probed = start_probes("tcp = { " PORTS " };");
	connection = open_kept_connection(defer_close(open_listener("127.0.0.1", PORT, 10)),
					  "127.0.0.1", PORT);
	send_acknowledged_bytes(connection.client_fd, 3);
	daemon_reload(probed, WITH_PROBES("tcp = { " PORTS " by = 'process'; };"));
	send_acknowledged_bytes(connection.client_fd, 4);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "tcp_rtt pid="), 3);
	assert_int_equal(get_total(probed, "tcp_rtt pid=%d", getpid()), 4);
	assert_int_equal(get_total(probed, "tcp_connect"), 1);
}

static const char *check_ports(const char *value)
{
	struct process *check =
		run_command(PROBED, "check", "-c",
			    write_config_file(WITH_PROBES("tcp = { ports = %s; };"), value));

	assert_int_equal(check->status, 1);
	return get_stderr(check);
}

TEST(test_invalid_ports_are_rejected)
{
	const char *list = "1";

	assert_contains(check_ports("[ 80, 65536 ]"), "ports must be a list of port numbers");
	assert_contains(check_ports("0"), "not 0");
	assert_contains(check_ports("[ 'http' ]"), "not \"http\"");
	assert_contains(check_ports("[ ]"), "ports is empty");
	for (int port = 2; port <= 65; port++)
		list = format_text("%s, %d", list, port);
	assert_contains(check_ports(format_text("[ %s ]", list)), "at most 64 ports");
	assert_contains(get_stderr(run_command(PROBED, "run", "tcp", "-o", "ports=80,70000")),
			"not 70000");
}
