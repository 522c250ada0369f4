// SPDX-License-Identifier: BSD-2-Clause
/* The requests probe on sockets whose two ends the test drives, so every delay is known. */
#include "../tcp/support.h"
#include "support.h"

#include <sys/socket.h>
#include <sys/un.h>

#define DELAY_NS (100 * MS)

struct endpoints {
	int port, listener_fd, client_fd, server_fd;
};

static struct endpoints listen_and_connect(const char *host)
{
	struct endpoints ends = { .port = find_free_port() };

	ends.listener_fd = defer_close(open_listener(host, ends.port, 10));
	ends.client_fd = defer_close(connect_to_host(host, ends.port));
	return ends;
}

static struct endpoints open_endpoints(const char *host)
{
	struct endpoints ends = listen_and_connect(host);

	ends.server_fd = defer_close(accept4(ends.listener_fd, NULL, NULL, SOCK_CLOEXEC));
	return ends;
}

static void transfer_line(int from_fd, int to_fd)
{
	send_text(from_fd, "line\n");
	assert_true(receive_until(to_fd, "\n"));
}

/* Returns the duration of an exchange whose server takes `delay_ns`. */
static uint64_t run_exchange(const struct endpoints *ends, uint64_t delay_ns)
{
	const uint64_t start = get_time_ns();

	transfer_line(ends->client_fd, ends->server_fd);
	sleep_for_ns(delay_ns);
	transfer_line(ends->server_fd, ends->client_fd);
	return get_time_ns() - start;
}

/* Three exchanges with idle time between them, on a connection that is older than the probe. */
static void check_exchanges(const struct endpoints *ends, const char *listener, const char *peer)
{
	struct process *const probed = start_requests_probe("pid = %d;", getpid());
	uint64_t elapsed_ns = 0;

	for (int i = 0; i < 3; i++) {
		elapsed_ns += run_exchange(ends, DELAY_NS / 10);
		sleep_for_ns(DELAY_NS);
	}
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "request_latency listener=%s", listener), 3);
	assert_int_equal(get_total(probed, "request_queue listener=%s", listener), 3);
	assert_int_equal(get_total(probed, "downstream_latency peer=%s", peer), 3);
	assert_in_range(get_total_ns(probed, "request_latency"), 3 * DELAY_NS / 10, elapsed_ns);
	assert_in_range(get_total_ns(probed, "downstream_latency"), 3 * DELAY_NS / 10, elapsed_ns);
	assert_int_equal(get_total(probed, "request_untimed"), 0);
}

ROOT_TEST(test_ipv4_exchanges_exclude_idle_time)
{
	const struct endpoints ends = open_endpoints("127.0.0.1");

	check_exchanges(&ends, format_text("%d", ends.port),
			format_text("127.0.0.1:%d", ends.port));
}

ROOT_TEST(test_ipv6_exchanges_in_another_network_namespace)
{
	struct endpoints ends;

	enter_new_namespace();
	ends = open_endpoints("::1");
	check_exchanges(&ends, format_text("%d", ends.port), format_text("[[]::1]:%d", ends.port));
}

ROOT_TEST(test_unix_exchanges_are_labelled_with_the_path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct endpoints ends = {
		.listener_fd = defer_close(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
		.client_fd = defer_close(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
	};

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", get_temp_path("api.sock"));
	MUST(bind(ends.listener_fd, (struct sockaddr *)&address, sizeof(address)));
	MUST(listen(ends.listener_fd, 1));
	MUST(connect(ends.client_fd, (struct sockaddr *)&address, sizeof(address)));
	ends.server_fd = defer_close(accept4(ends.listener_fd, NULL, NULL, SOCK_CLOEXEC));
	check_exchanges(&ends, address.sun_path, address.sun_path);
}

ROOT_TEST(test_udp_calls_are_timed_when_sockets_are_reused)
{
	const int port = find_free_port();
	const struct sockaddr_in address = make_loopback_address(port);
	const int server_fd = defer_close(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	struct process *const probed = start_requests_probe("ports = %d;", port);
	const uint64_t start = get_time_ns();

	MUST(bind(server_fd, (const struct sockaddr *)&address, sizeof(address)));
	for (int i = 0; i < 20; i++) {
		const int client_fd = MUST(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
		struct sockaddr_in from;
		char byte;

		MUST(connect(client_fd, (const struct sockaddr *)&address, sizeof(address)));
		send_text(client_fd, "?");
		MUST(recvfrom(server_fd, &byte, 1, 0, (struct sockaddr *)&from,
			      &(socklen_t){ sizeof(from) }));
		sleep_for_ns(5 * MS);
		MUST(sendto(server_fd, "!", 1, 0, (struct sockaddr *)&from, sizeof(from)));
		assert_true(receive_until(client_fd, "!"));
		close(client_fd);
	}
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "downstream_latency peer=127.0.0.1:%d", port), 20);
	assert_in_range(get_total_ns(probed, "downstream_latency"), 100 * MS,
			get_time_ns() - start);
}

ROOT_TEST(test_accept_queue_time_is_included_and_reported_in_flight)
{
	struct endpoints ends = listen_and_connect("127.0.0.1");
	struct process *const probed = daemon_start(
		WITH_PROBES("requests = { ports = %d; slower_than = '50ms'; };"), ends.port);
	struct sockaddr_in client = { 0 };
	uint64_t start, queue_ns;

	send_text(ends.client_fd, "line\n");
	start = get_time_ns();
	wait_until(count_events(probed, "request_in_flight_slow listener=%d", ends.port));
	queue_ns = get_time_ns() - start;
	ends.server_fd = defer_close(accept4(ends.listener_fd, (struct sockaddr *)&client,
					     &(socklen_t){ sizeof(client) }, SOCK_CLOEXEC));
	assert_true(receive_until(ends.server_fd, "\n"));
	transfer_line(ends.server_fd, ends.client_fd);
	/* The connection stays open, so only a sweep can record the exchange. */
	wait_until(get_total(probed, "request_latency") == 1);
	daemon_stop(probed);
	assert_int_equal(get_last_value(probed, "request_in_flight_slow"), 0);
	assert_true(get_total_ns(probed, "request_queue") >= queue_ns);
	assert_true(get_total_ns(probed, "request_latency") < queue_ns + scale_timeout(500 * MS));
	assert_int_equal(count_events(probed, "request_latency pid=%d client=127.0.0.1:%d",
				      getpid(), ntohs(client.sin_port)),
			 1);
}

/* Nagle's algorithm holds the second part until the client's delayed ACK, about 40 ms later. */
ROOT_TEST(test_reply_held_by_nagle_is_timed_until_transmitted)
{
	const struct endpoints ends = open_endpoints("127.0.0.1");
	struct process *const probed = start_requests_probe("ports = %d;", ends.port);
	uint64_t elapsed_ns = 0;

	for (int i = 0; i < 10; i++) {
		const uint64_t start = get_time_ns();

		transfer_line(ends.client_fd, ends.server_fd);
		send_text(ends.server_fd, "header ");
		transfer_line(ends.server_fd, ends.client_fd);
		elapsed_ns += get_time_ns() - start;
	}
	daemon_stop(probed);
	assert_true(elapsed_ns > 200 * MS);
	assert_int_equal(get_total(probed, "request_latency"), 10);
	assert_in_range(get_total_ns(probed, "request_latency"), elapsed_ns * 3 / 4,
			elapsed_ns * 5 / 4);
}

ROOT_TEST(test_subscription_is_untimed)
{
	const struct endpoints ends = open_endpoints("127.0.0.1");
	struct process *const probed = start_requests_probe("ports = %d;", ends.port);

	run_exchange(&ends, 0);
	for (int i = 0; i < 10; i++) {
		sleep_for_ns(20 * MS);
		transfer_line(ends.server_fd, ends.client_fd);
	}
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "*_latency"), 0);
	assert_int_equal(
		get_total(probed, "request_untimed listener=%d reason=streaming", ends.port), 1);
	assert_int_equal(get_total(probed, "request_untimed peer=?* reason=streaming"), 1);
}

ROOT_TEST(test_pipelined_requests_are_untimed)
{
	const struct endpoints ends = open_endpoints("127.0.0.1");
	struct process *const probed = start_requests_probe("ports = %d;", ends.port);

	transfer_line(ends.client_fd, ends.server_fd);
	for (int i = 0; i < 10; i++) {
		send_text(ends.client_fd, "next\n");
		sleep_for_ns(MS);
		transfer_line(ends.server_fd, ends.client_fd);
		assert_true(receive_until(ends.server_fd, "\n"));
	}
	transfer_line(ends.server_fd, ends.client_fd);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "request_latency"), 0);
	assert_int_equal(
		get_total(probed, "request_untimed listener=?* reason=pipelined") +
			get_total(probed, "request_untimed listener=?* reason=multiplexed"),
		11);
}

ROOT_TEST(test_greeting_and_unanswered_request_are_untimed)
{
	const struct endpoints ends = open_endpoints("127.0.0.1");
	struct process *const probed = start_requests_probe("ports = %d;", ends.port);

	transfer_line(ends.server_fd, ends.client_fd);
	sleep_for_ns(DELAY_NS);
	run_exchange(&ends, 0);
	transfer_line(ends.client_fd, ends.server_fd);
	MUST(shutdown(ends.client_fd, SHUT_RDWR));
	MUST(shutdown(ends.server_fd, SHUT_RDWR));
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "request_latency"), 1);
	assert_int_equal(get_total(probed, "request_untimed listener=?* reason=unsolicited"), 1);
	assert_int_equal(get_total(probed, "request_untimed listener=?* reason=no_reply"), 1);
}

ROOT_TEST(test_connection_on_which_both_ends_send_first_is_untimed)
{
	const struct endpoints ends = open_endpoints("127.0.0.1");
	struct process *const probed = start_requests_probe("ports = %d;", ends.port);

	send_text(ends.client_fd, "preface\n");
	sleep_for_ns(MS);
	transfer_line(ends.server_fd, ends.client_fd);
	assert_true(receive_until(ends.server_fd, "\n"));
	for (int i = 0; i < 5; i++)
		run_exchange(&ends, 0);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "request_latency"), 0);
	assert_int_equal(get_total(probed, "request_untimed listener=?* reason=multiplexed"), 5);
}
