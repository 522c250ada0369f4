// SPDX-License-Identifier: BSD-2-Clause
/* Retransmits, with nftables dropping packets on a veth between two namespaces of the test's. */
#include "support.h"

#include <sys/socket.h>

#define PORT 19474
#define TRANSFER_SIZE (1 << 20)

static char buffer[TRANSFER_SIZE];

static void transfer(int sender_fd, int receiver_fd)
{
	size_t sent = 0, received = 0;

	while (received < TRANSFER_SIZE) {
		const ssize_t size = send(sender_fd, buffer, TRANSFER_SIZE - sent, MSG_DONTWAIT);

		sent += size > 0 ? size : 0;
		received += MUST(read(receiver_fd, buffer, sizeof(buffer)));
	}
}

/* Drops the first SYN-ACK and every 23rd large packet, on arrival. */
static void configure_interface(const char *name, int host_number)
{
	run_shell("ip address add 192.0.2.%2$d/24 dev %1$s;"
		  "ip address add 2001:db8::%2$d/64 dev %1$s nodad;"
		  "ip link set %1$s gso_max_segs 4 up;"
		  "nft 'add table inet loss;"
		  " add chain inet loss input { type filter hook input priority 0; };"
		  " add rule inet loss input tcp flags == (syn | ack) numgen inc mod 1000 0 drop;"
		  " add rule inet loss input meta length > 1000 numgen inc mod 23 7 drop'",
		  name, host_number);
}

static void check_retransmits(const char *host, const char *peer_pattern)
{
	struct process *probed = daemon_start(WITH_PROBES("tcp = { ports = %d; };"), PORT);
	const int server_namespace_fd = enter_new_namespace();
	const int listener_fd = defer_close(open_listener("::", PORT, 10));
	const int client_namespace_fd = enter_new_namespace();
	uint64_t client_count, server_count;
	struct connection connection;

	run_shell("ip link add client type veth peer name server netns /proc/%d/fd/%d", getpid(),
		  server_namespace_fd);
	enter_namespace(server_namespace_fd);
	configure_interface("server", 1);
	enter_namespace(client_namespace_fd);
	configure_interface("client", 2);

	connection = connect_and_accept(listener_fd, host, PORT);
	transfer(connection.client_fd, connection.server_fd);
	transfer(connection.server_fd, connection.client_fd);
	reset_connection(connection.client_fd);
	reset_connection(connection.server_fd);
	daemon_stop(probed);

	client_count = read_tcp_counter("snmp", "RetransSegs");
	enter_namespace(server_namespace_fd);
	server_count = read_tcp_counter("snmp", "RetransSegs");
	assert_true(client_count >= 10 && server_count >= 10);
	assert_true(read_tcp_counter("netstat", "TCPSynRetrans") > 0);
	assert_int_equal(get_total(probed, "tcp_retransmits peer=%s:%d", peer_pattern, PORT),
			 client_count);
	assert_int_equal(get_total(probed, "tcp_retransmits listener=%d", PORT), server_count);
}

ROOT_TEST(test_ipv4_retransmits_match_the_kernel_counter)
{
	check_retransmits("192.0.2.1", "192.0.2.1");
}

ROOT_TEST(test_ipv6_retransmits_match_the_kernel_counter)
{
	check_retransmits("2001:db8::1", "[[]2001:db8::1]");
}
