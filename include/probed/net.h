/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Networking for sinks. An address is host:port, udp://host:port, tcp://host:port or a Unix socket
 * path. Declare the address as an option of type PROBED_OPTION_ADDRESS or PROBED_OPTION_LISTEN.
 */
#ifndef PROBED_NET_H
#define PROBED_NET_H

#include <probed/plugin.h>

enum probed_transport {
	PROBED_UDP,
	PROBED_TCP,
	PROBED_LOCAL, /* a Unix socket: datagram or stream, to match the server */
};

/* Appends `record` to `text` in the server's format. Append nothing to skip the record. */
typedef void probed_encoder(struct probed_instance *self, const struct probed_record *record,
			    struct probed_text *text);

struct probed_peer_spec {
	const char *address;
	enum probed_transport transport; /* the default for a bare host:port */
	/*
	 * The maximum size of a datagram packed with complete lines. If 0, each datagram holds one
	 * record.
	 */
	size_t packet_size;
	probed_encoder *encode;
};

/* A connection to a server. The server may be down, restart, change address or stop reading. */
struct probed_peer;

/*
 * Call in the `open` hook. This function neither resolves nor connects, so only an invalid address
 * is an error.
 */
PROBED_API int probed_peer_open(struct probed_instance *self, const struct probed_peer_spec *spec,
				struct probed_peer **peer);

/* `peer` may be NULL. */
PROBED_API void probed_peer_close(struct probed_peer *peer);

PROBED_API enum probed_transport probed_peer_transport(const struct probed_peer *peer);

/*
 * Call in the `write` hook, and return the result. Connects as needed, with backoff, and reports
 * failures and dropped records. No record is sent twice, but an unsent record is encoded again in
 * the next write.
 */
PROBED_API ssize_t probed_peer_write(struct probed_peer *peer, const struct probed_batch *batch);

/*
 * A sink whose state begins with this struct can use probed_client_write() and
 * probed_client_close() as its hooks.
 */
struct probed_client {
	const char *address;
	struct probed_peer *peer;
};

PROBED_API ssize_t probed_client_write(struct probed_instance *self,
				       const struct probed_batch *batch);
PROBED_API void probed_client_close(struct probed_instance *self);

/*
 * Call in the `open` hook. Returns a non-blocking stream socket that listens on `address`, or a
 * negative errno. An instance inherits the socket of the instance that it replaces, so no
 * connection is refused during a reload.
 */
PROBED_API int probed_listen(struct probed_instance *self, const char *address);

/* Call in the `close` hook instead of close(). A negative `fd` is ignored. */
PROBED_API void probed_unlisten(int fd);

#endif
