/* SPDX-License-Identifier: BSD-2-Clause */
/* The control socket's server. Accepts requests only from the daemon's own user and root. */
#ifndef DAEMON_CONTROL_SERVER_H
#define DAEMON_CONTROL_SERVER_H

#include "options/error_list.h"

#include <event2/event.h>

struct control_server;
struct control_call;

/* The handler must cause exactly one control_respond() call, even if the server closes first. */
typedef void control_handler(struct control_call *call, const char *request, void *context);

/* On failure, adds to `errors` and returns NULL. `path` may already be open in another server. */
struct control_server *control_open(struct event_base *loop, const char *path,
				    control_handler *handler, void *context,
				    struct error_list *errors);

/*
 * Recreates a deleted socket file, or logs the error. Returns the server to use from now on.
 * `server` may be NULL.
 */
struct control_server *control_reopen(struct control_server *server);

void control_close(struct control_server *server); /* `server` may be NULL */

void control_respond(struct control_call *call, bool ok, const char *text);

/* Closes every client connection. No call may still be waiting for control_respond(). */
void control_close_connections(void);

#endif
