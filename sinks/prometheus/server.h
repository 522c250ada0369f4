/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An HTTP server on the sink's event loop, with limits that keep any client from blocking other
 * clients.
 */
#ifndef PROMETHEUS_SERVER_H
#define PROMETHEUS_SERVER_H

#include <microhttpd.h>
#include <probed/net.h>

struct server {
	/* Set the next four fields before calling server_open(). */
	const char *address;
	uint64_t max_connections;
	uint64_t timeout_ns;
	/* Queues the response to a GET or HEAD. */
	enum MHD_Result (*handle_request)(struct probed_instance *self,
					  struct MHD_Connection *connection, const char *path);

	struct probed_instance *instance;
	int listener;
	struct MHD_Daemon *daemon;
	struct probed_watch *accept_watch, *http_watch, *tick_timer;
	struct client *clients; /* oldest first */
	size_t client_count;
};

/*
 * server_open() binds the socket. Connections stay in the listen backlog until server_start(),
 * which is idempotent.
 */
int server_open(struct server *server, struct probed_instance *self);
void server_start(struct server *server);

/* Stops accepting connections, and waits up to DRAIN_TIMEOUT_NS for active requests to complete. */
void server_drain(struct server *server);
void server_close(struct server *server);

/* Returns the value of the request header `name`, or "" if it is absent. */
const char *server_get_header(struct MHD_Connection *connection, const char *name);

/* Queues `response` and releases the caller's reference. `response` may be NULL. */
enum MHD_Result server_send(struct MHD_Connection *connection, unsigned int status,
			    const char *content_type, struct MHD_Response *response);

/* `message` must have static storage duration. */
enum MHD_Result server_send_text(struct MHD_Connection *connection, unsigned int status,
				 const char *message);

#endif
