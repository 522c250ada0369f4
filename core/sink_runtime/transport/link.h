/* SPDX-License-Identifier: BSD-2-Clause */
/* A client socket that reconnects with backoff. Functions that fail return a negative errno. */
#ifndef SINK_RUNTIME_TRANSPORT_LINK_H
#define SINK_RUNTIME_TRANSPORT_LINK_H

#include "options/address.h"

#define LINK_MAX_ROUTES 8

/* A candidate destination: one address of a host name, or one socket type of a local path. */
struct route {
	union endpoint endpoint;
	int type;
};

/* The socket is connected in LINK_UNVERIFIED and later states. */
enum link_state {
	LINK_CLOSED,
	LINK_CONNECTING, /* the handshake is in progress, until `connect_deadline` */
	LINK_UNVERIFIED, /* UDP only: there is no evidence yet that a server listens */
	LINK_CONNECTED,
	LINK_BATCH_VERIFIED, /* UDP only: the first datagram of this batch was not refused */
};

struct link {
	struct address address;
	struct route routes[LINK_MAX_ROUTES];
	size_t route_count;
	size_t route; /* index of the route in use, or of the next route to try */
	uint64_t resolved_at;

	enum link_state state;
	int fd;
	uint64_t connect_deadline, retry_at, backoff;
	/* A wait timed out, so later waits only poll. This persists across reconnections. */
	bool is_stalled;
	size_t credit; /* UDP only: bytes known to be free in the server's receive queue */

	int error;		   /* negative errno of the latest failure */
	const char *error_message; /* static description of `error` */
};

void link_init(struct link *link, const struct address *address);
void link_close(struct link *link);

/*
 * Call before each batch. Closes the link if the server has disconnected or its address has
 * changed. Returns an error if data that was already sent may be lost.
 */
int link_check(struct link *link);

/* Does nothing if `link` is connected. Returns the previous error during the backoff period. */
int link_connect(struct link *link);

/* Returns whether some sent data is known not to have reached the server yet. */
bool link_has_backlog(const struct link *link);

/* `link` must be connected. */
bool link_is_stream(const struct link *link);

/*
 * Returns the number of bytes sent. On failure, none of `data` was delivered. The link stays
 * connected after -EAGAIN (the server is not reading) and -EMSGSIZE.
 */
ssize_t link_send(struct link *link, const char *data, size_t size);

#endif
