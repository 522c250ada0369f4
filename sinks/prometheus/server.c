// SPDX-License-Identifier: BSD-2-Clause
/*
 * libmicrohttpd implements HTTP. This file accepts connections, because the core owns the listening
 * socket, and enforces the limits, because libmicrohttpd's limits let idle or slow clients block
 * scrapers.
 */
#include "server.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define REQUEST_LIMIT ((size_t)32 * 1024)
#define DEFER_SECONDS 5
#define TICK_PERIOD_NS (100 * PROBED_MS)
#define DRAIN_TIMEOUT_NS (300 * PROBED_MS)

/* Each connection serves one request, so one deadline covers the connection. */
struct client {
	int fd;
	uint64_t deadline;
	bool has_response;
	struct client *prev, *next;
};

const char *server_get_header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name) ?: "";
}

enum MHD_Result server_send(struct MHD_Connection *connection, unsigned int status,
			    const char *content_type, struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");

	const enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

enum MHD_Result server_send_text(struct MHD_Connection *connection, unsigned int status,
				 const char *message)
{
	return server_send(connection, status, "text/plain",
			   MHD_create_response_from_buffer(strlen(message), (void *)message,
							   MHD_RESPMEM_PERSISTENT));
}

/* Queuing the response in the first callback makes libmicrohttpd discard any request body. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *body, size_t *body_size, void **request)
{
	const struct server *const server = context;
	struct client *const client =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	client->has_response = true;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return server_send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	return server->handle_request(server->instance, connection, path);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
			  enum MHD_ConnectionNotificationCode change)
{
	struct server *const server = context;
	struct client *client = *socket_context;

	if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
		DL_DELETE(server->clients, client);
		server->client_count--;
		free(client);
		return;
	}
	*socket_context = client = probed_allocate(1, sizeof(*client));
	client->fd =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	client->deadline = probed_now() + server->timeout_ns;
	DL_APPEND(server->clients, client);
	server->client_count++;
}

/* libmicrohttpd's epoll descriptor is edge-triggered, so run until no work is pending. */
static void run_http_daemon(struct server *server)
{
	MHD_UNSIGNED_LONG_LONG idle_ms;

	do
		MHD_run(server->daemon);
	while (MHD_get_timeout(server->daemon, &idle_ms) == MHD_YES && !idle_ms);
}

static void on_http_ready(struct probed_instance *self, void *server)
{
	run_http_daemon(server);
}

/* libmicrohttpd closes the connection in the next MHD_run(). */
static void disconnect_client(const struct client *client)
{
	shutdown(client->fd, SHUT_RDWR);
}

static void on_tick(struct probed_instance *self, void *context)
{
	struct server *const server = context;
	const uint64_t now = probed_now();
	const struct client *client;

	DL_FOREACH(server->clients, client) {
		if (now >= client->deadline)
			disconnect_client(client);
	}
	server_start(server);
	if (!server->clients) {
		probed_cancel(server->tick_timer);
		server->tick_timer = NULL;
	}
}

/*
 * At max_connections, evicts a client, preferring a client that has sent no request. Rejecting new
 * connections instead would let a few idle clients block all scrapes.
 */
static void evict_client(struct server *server)
{
	const struct client *idle_client;

	if (!server->clients || server->client_count < server->max_connections)
		return;
	DL_SEARCH_SCALAR(server->clients, idle_client, has_response, false);
	disconnect_client(idle_client ?: server->clients);
	run_http_daemon(server);
}

static void stop_accepting(struct server *server)
{
	probed_cancel(server->accept_watch);
	server->accept_watch = NULL;
}

static void on_listener_ready(struct probed_instance *self, void *context)
{
	struct server *const server = context;
	struct sockaddr_storage from;
	socklen_t size = sizeof(from);
	const int fd = accept4(server->listener, (struct sockaddr *)&from, &size,
			       SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		evict_client(server);
		MHD_add_connection(server->daemon, fd, (struct sockaddr *)&from, size);
		run_http_daemon(server);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		stop_accepting(server); /* out of descriptors: pause until the next tick */
	}
	if (!server->tick_timer)
		server->tick_timer = probed_every(self, TICK_PERIOD_NS, on_tick, server);
}

static int get_epoll_fd(const struct server *server)
{
	return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int server_open(struct server *server, struct probed_instance *self)
{
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_LIMIT },
		{ MHD_OPTION_CONNECTION_LIMIT, (intptr_t)server->max_connections },
		{ MHD_OPTION_END },
	};

	server->instance = self;
	server->listener = probed_listen(self, server->address);
	if (server->listener < 0)
		return server->listener;
	/*
	 * With TCP_DEFER_ACCEPT, an idle client stays on the listening socket, which survives a
	 * reload.
	 */
	setsockopt(server->listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ DEFER_SECONDS },
		   sizeof(int));
	server->daemon =
		MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
				 on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
	if (server->daemon)
		server->http_watch = probed_watch(self, get_epoll_fd(server), PROBED_READABLE,
						  on_http_ready, server);
	return server->http_watch ? 0 : probed_fail(self, -EIO, "cannot start the HTTP server");
}

void server_start(struct server *server)
{
	if (!server->accept_watch)
		server->accept_watch = probed_watch(server->instance, server->listener,
						    PROBED_READABLE, on_listener_ready, server);
}

void server_drain(struct server *server)
{
	struct pollfd http_watch = { .fd = get_epoll_fd(server), .events = POLLIN };
	const uint64_t deadline = probed_now() + DRAIN_TIMEOUT_NS;

	stop_accepting(server);
	for (uint64_t now; server->clients && (now = probed_now()) < deadline;) {
		poll(&http_watch, 1, (int)((deadline - now) / PROBED_MS) + 1);
		run_http_daemon(server);
	}
}

void server_close(struct server *server)
{
	stop_accepting(server);
	probed_cancel(server->http_watch);
	probed_cancel(server->tick_timer);
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	probed_unlisten(server->listener);
}
