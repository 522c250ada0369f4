// SPDX-License-Identifier: BSD-2-Clause
#include "loads.h"

#include "support.h"

static struct connection connection;
static int listener_fd, port;

static void prepare_listener(void)
{
	port = find_free_port();
	listener_fd = defer_close(open_listener("127.0.0.1", port, 10));
}

static void begin_connection(void)
{
	connection = connect_and_accept(listener_fd, "127.0.0.1", port);
}

static void exchange_once(void)
{
	exchange_bytes(connection, 1);
}

static void connect_once(void)
{
	begin_connection();
	reset_connection(connection.client_fd);
	close(connection.server_fd);
}

static void exchange_on_new_connection(void)
{
	begin_connection();
	exchange_once();
	reset_connection(connection.client_fd);
	close(connection.server_fd);
}

const struct load tcp_exchanges = { .prepare = prepare_listener,
				    .begin = begin_connection,
				    .step = exchange_once,
				    .events_per_step = 1 };
const struct load tcp_exchanges_on_new_connections = { .prepare = prepare_listener,
						       .step = exchange_on_new_connection,
						       .events_per_step = 1 };
const struct load tcp_ping_pong = { .prepare = prepare_listener,
				    .begin = begin_connection,
				    .step = exchange_once,
				    .events_per_step = 2 };
const struct load short_connections = { .prepare = prepare_listener,
					.step = connect_once,
					.events_per_step = 1 };
