/* SPDX-License-Identifier: BSD-2-Clause */
/* Network namespaces and sockets for the tcp probe's tests. All are released when the test ends. */
#ifndef TCP_SUPPORT_H
#define TCP_SUPPORT_H

#include "../../harness/harness.h"

#include <netinet/tcp.h>

/* Moves the test into a new namespace, with loopback up. Returns the namespace's descriptor. */
int enter_new_namespace(void);
void enter_namespace(int namespace_fd);
/* Runs a shell command in the current namespace, and expects exit 0. */
PRINTF(1) void run_shell(const char *command, ...);
/* A counter of the current namespace, from /proc/net/snmp or /proc/net/netstat. */
uint64_t read_tcp_counter(const char *file, const char *name);

/* `host` is a numeric address. The caller closes the socket. */
int open_listener(const char *host, int port, int backlog);
/* Does not wait for the handshake. */
int start_connect(const char *host, int port);
/* Returns 0 or the errno of the connect, and makes the socket blocking. */
int finish_connect(int fd);
int connect_to_host(const char *host, int port);

struct connection {
	int client_fd, server_fd;
};

struct connection connect_and_accept(int listener_fd, const char *host, int port);
/* Sends one byte each way, `count` times. */
void exchange_bytes(struct connection connection, unsigned int count);
/* Closes with a reset, which leaves no TIME_WAIT socket and has no FIN to retransmit. */
void reset_connection(int fd);
/* Listens on `port`, and makes `count` connections that each exchange one byte and close. */
void run_short_connections(int port, int backlog, unsigned int count);
struct tcp_info get_tcp_info(int fd);

#endif
