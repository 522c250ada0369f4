/* SPDX-License-Identifier: BSD-2-Clause */
/* Formats a union endpoint as the label `listener` or `peer`. */
#ifndef PLUGINS_COMMON_ENDPOINT_H
#define PLUGINS_COMMON_ENDPOINT_H

#include "common/endpoint_label.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <probed/plugin.h>
#include <string.h>

static inline union endpoint decode_endpoint(const uint64_t *words)
{
	return (union endpoint){ .words = { words[0], words[1], words[2] } };
}

static inline void format_socket_path(struct probed_instance *self, uint64_t hash,
				      struct probed_text *text)
{
	union socket_path path;

	if (bpf_map_lookup_elem(probed_find_map_fd(self, "socket_paths"), &hash, &path))
		probed_text_string(text, "other");
	else if (path.bytes[0])
		probed_text_string(text, path.bytes);
	else
		probed_text_printf(text, "@%s", path.bytes + 1);
}

static inline void format_listener(struct probed_instance *self, const uint64_t *words,
				   struct probed_text *text)
{
	const union endpoint endpoint = decode_endpoint(words);

	if (endpoint.is_listener && endpoint.is_unix)
		format_socket_path(self, endpoint.path_hash, text);
	else if (endpoint.is_listener)
		probed_text_number(text, endpoint.port);
}

static inline void format_peer(struct probed_instance *self, const uint64_t *words,
			       struct probed_text *text)
{
	const union endpoint endpoint = decode_endpoint(words);
	char host[INET6_ADDRSTRLEN];
	struct in6_addr address;

	if (endpoint.is_listener)
		return;
	memcpy(&address, endpoint.address, sizeof(address));
	if (endpoint.is_unix)
		format_socket_path(self, endpoint.path_hash, text);
	else if (IN6_IS_ADDR_V4MAPPED(&address))
		probed_text_printf(text, "%s:%u",
				   inet_ntop(AF_INET, &address.s6_addr32[3], host, sizeof(host)),
				   endpoint.port);
	else
		probed_text_printf(text, "[%s]:%u",
				   inet_ntop(AF_INET6, &address, host, sizeof(host)),
				   endpoint.port);
}

#define LISTENER_LABEL                                                     \
	{                                                                  \
		"listener", PROBED_LABEL_CUSTOM, .format = format_listener \
	}
#define PEER_LABEL                                                 \
	{                                                          \
		"peer", PROBED_LABEL_CUSTOM, .format = format_peer \
	}

#endif
