/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef OPTIONS_ADDRESS_H
#define OPTIONS_ADDRESS_H

#include <netinet/in.h>
#include <probed/net.h>
#include <sys/un.h>

union endpoint {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
};

struct address {
	enum probed_transport transport;
	char host[256];
	uint16_t port;
	union endpoint endpoint; /* AF_UNSPEC if the host is a name */
};

/* Both parsers return NULL, or an error message for `text`. Neither resolves host names. */
const char *address_parse(const char *text, enum probed_transport default_transport,
			  struct address *address);
const char *address_parse_listen(const char *text, union endpoint *endpoint);

int endpoint_set_path(const char *path, union endpoint *endpoint);
socklen_t endpoint_get_size(const union endpoint *endpoint);
bool endpoint_is_equal(const union endpoint *a, const union endpoint *b);

/* Returns whether listening on `a` prevents binding `b`. */
bool endpoint_overlaps(const union endpoint *a, const union endpoint *b);

#endif
