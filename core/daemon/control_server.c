// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/control_server.h"

#include "base/memory.h"
#include "daemon/control_protocol.h"
#include "sink_runtime/transport/listener.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <string.h>
#include <utlist.h>

#define SOCKET_MODE 0600
#define MAX_CALLS 32
#define MAX_REQUEST 64

/* The read and write timeout of a client, and the delay before retrying a failed accept(). */
static const struct timeval timeout = { .tv_sec = 5 };

struct control_server {
	struct evconnlistener *listener;
	struct event *retry;
	char *path;
	control_handler *handler;
	void *context;
};

struct control_call {
	struct bufferevent *connection;
	control_handler *handler;
	void *context;
	struct control_call *next;
};

static struct control_call *calls;

static void close_call(struct control_call *call)
{
	LL_DELETE(calls, call);
	bufferevent_free(call->connection);
	free(call);
}

static void on_response_sent(struct bufferevent *connection, void *call)
{
	close_call(call);
}

static void on_connection_error(struct bufferevent *connection, short what, void *call)
{
	close_call(call);
}

void control_respond(struct control_call *call, bool ok, const char *text)
{
	bufferevent_setcb(call->connection, NULL, on_response_sent, on_connection_error, call);
	evbuffer_add_printf(bufferevent_get_output(call->connection), "%s%s",
			    ok ? RESPONSE_OK : RESPONSE_FAILED, text);
}

static void on_readable(struct bufferevent *connection, void *context)
{
	struct control_call *const call = context;
	struct evbuffer *const input = bufferevent_get_input(connection);
	AUTO_FREE char *request = evbuffer_readln(input, NULL, EVBUFFER_EOL_LF);

	if (request) {
		bufferevent_disable(connection, EV_READ);
		call->handler(call, request, call->context);
	} else if (evbuffer_get_length(input) >= MAX_REQUEST) {
		close_call(call);
	}
}

/* SOCKET_MODE enforces the same rule, but the socket file's mode can be changed. */
static bool is_authorized(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

static void reject_as_busy(int fd)
{
	AUTO_FREE char *response = format_string(
		RESPONSE_FAILED "the daemon is busy with %d other callers; try again\n", MAX_CALLS);

	send(fd, response, strlen(response), MSG_NOSIGNAL | MSG_DONTWAIT);
	close(fd);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
		      int size, void *context)
{
	const struct control_server *const server = context;
	struct control_call *call;
	int count;

	if (!is_authorized(fd)) {
		close(fd);
		return;
	}
	LL_COUNT(calls, call, count);
	if (count == MAX_CALLS) {
		reject_as_busy(fd);
		return;
	}
	call = allocate(1, sizeof(*call));
	call->handler = server->handler;
	call->context = server->context;
	call->connection = check_allocation(bufferevent_socket_new(
		evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE));
	LL_PREPEND(calls, call);
	bufferevent_setcb(call->connection, on_readable, NULL, on_connection_error, call);
	bufferevent_set_timeouts(call->connection, &timeout, &timeout);
	bufferevent_enable(call->connection, EV_READ);
}

/* If accept() fails with EMFILE, the pending connection would make the loop spin. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
	const struct control_server *const server = context;

	evconnlistener_disable(listener);
	evtimer_add(server->retry, &timeout);
}

static void on_retry(evutil_socket_t fd, short what, void *listener)
{
	evconnlistener_enable(listener);
}

static struct control_server *report_listen_error(const char *path, int error,
						  struct error_list *errors)
{
	error_list_add(errors, NULL, "cannot listen on the control socket %s: %s", path,
		       strerror(error));
	return NULL;
}

struct control_server *control_open(struct event_base *loop, const char *path,
				    control_handler *handler, void *context,
				    struct error_list *errors)
{
	struct control_server *server;
	union endpoint endpoint;
	const int fd = endpoint_set_path(path, &endpoint) ?: listener_open(&endpoint, SOCKET_MODE);

	if (fd < 0)
		return report_listen_error(path, -fd, errors);
	server = allocate(1, sizeof(*server));
	server->path = copy_string(path);
	server->handler = handler;
	server->context = context;
	server->listener = check_allocation(evconnlistener_new(
		loop, on_accept, server, LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_DISABLED, 0, fd));
	server->retry = check_allocation(evtimer_new(loop, on_retry, server->listener));
	evconnlistener_set_error_cb(server->listener, on_accept_error);
	if (!evconnlistener_enable(server->listener))
		return server;
	report_listen_error(path, errno, errors);
	control_close(server);
	return NULL;
}

struct control_server *control_reopen(struct control_server *server)
{
	AUTO(error_list_free) struct error_list errors = { 0 };
	struct control_server *const reopened =
		server ? control_open(evconnlistener_get_base(server->listener), server->path,
				      server->handler, server->context, &errors)
		       : NULL;

	error_list_log(&errors);
	if (!reopened)
		return server;
	control_close(server);
	return reopened;
}

void control_close(struct control_server *server)
{
	int fd;

	if (!server)
		return;
	fd = evconnlistener_get_fd(server->listener);
	event_free(server->retry);
	evconnlistener_free(server->listener);
	probed_unlisten(fd);
	free(server->path);
	free(server);
}

void control_close_connections(void)
{
	while (calls)
		close_call(calls);
}
