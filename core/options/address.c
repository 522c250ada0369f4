// SPDX-License-Identifier: BSD-2-Clause
/* Parses the socket addresses of config options. */
#include "options/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOOPBACK_HOST "127.0.0.1"
#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

static const char malformed[] =
	"expected host:port, udp://host:port, tcp://host:port or a socket's path";

static bool has_only_characters(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool skip_prefix(const char **text, const char *prefix)
{
	const bool found = !strncmp(*text, prefix, strlen(prefix));

	if (found)
		*text += strlen(prefix);
	return found;
}

int endpoint_set_path(const char *path, union endpoint *endpoint)
{
	*endpoint = (union endpoint){ .local.sun_family = AF_UNIX };
	/* An empty path would name an abstract socket, which has no permissions. */
	if (!*path)
		return -ENOENT;
	if (strlen(path) >= sizeof(endpoint->local.sun_path))
		return -ENAMETOOLONG;
	memcpy(endpoint->local.sun_path, path, strlen(path));
	return 0;
}

static const char *parse_path(const char *path, struct address *address)
{
	if (endpoint_set_path(path, &address->endpoint))
		return "a socket's path has at most 107 bytes";
	address->transport = PROBED_LOCAL;
	return NULL;
}

static bool parse_numeric(const char *host, const char *port, int family, union endpoint *endpoint)
{
	const struct addrinfo hints = {
		.ai_family = family,
		.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
	};
	struct addrinfo *found;

	if (getaddrinfo(host, port, &hints, &found))
		return false;
	memcpy(endpoint, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

/* The resolver would read 010.0.0.1 as 8.0.0.1, and 10.1 as 10.0.0.1. */
static bool is_ambiguous_ipv4(const char *host)
{
	struct in_addr ignored;

	return inet_aton(host, &ignored) && !inet_pton(AF_INET, host, &ignored);
}

/* A colon before the first slash, as in host:port/metrics or unix:/path, rules out a path. */
static bool is_path(const char *text)
{
	return text[strcspn(text, ":/")] == '/';
}

static const char *parse_host(const char *host, size_t length, const char *port,
			      struct address *address)
{
	const bool bracketed = length > 2 && host[0] == '[' && host[length - 1] == ']';

	if (length >= sizeof(address->host))
		return "the host's name is too long";
	memcpy(address->host, bracketed ? host + 1 : host, bracketed ? length - 2 : length);
	if (!bracketed && is_ambiguous_ipv4(address->host))
		return "an IPv4 address is four decimal numbers, with no leading zeros";
	if (parse_numeric(address->host, port, bracketed ? AF_INET6 : AF_INET, &address->endpoint))
		return NULL;
	if (bracketed || has_only_characters(address->host, DIGITS "."))
		return "not a valid IP address";
	if (strchr(address->host, ':'))
		return "an IPv6 address must be in brackets, as in [::1]:8125";
	return has_only_characters(address->host, HOST_CHARACTERS) ? NULL : malformed;
}

const char *address_parse(const char *text, enum probed_transport default_transport,
			  struct address *address)
{
	memset(address, 0, sizeof(*address));
	address->transport = default_transport;
	if (skip_prefix(&text, "udp://"))
		address->transport = PROBED_UDP;
	else if (skip_prefix(&text, "tcp://"))
		address->transport = PROBED_TCP;
	else if (is_path(text))
		return parse_path(text, address);
	if (strchr(text, '/'))
		return malformed;

	const char *const colon = strrchr(text, ':');

	if (!colon || !has_only_characters(colon + 1, DIGITS))
		return malformed;

	const unsigned long port = strtoul(colon + 1, NULL, 10);

	if (port < 1 || port > UINT16_MAX)
		return "the port must be from 1 to 65535";
	address->port = (uint16_t)port;
	if (colon == text)
		return parse_host(LOOPBACK_HOST, strlen(LOOPBACK_HOST), colon + 1, address);
	return parse_host(text, colon - text, colon + 1, address);
}

/* ":PORT" means every interface, as in Prometheus's exporters. The kernel may have no IPv6. */
static union endpoint make_wildcard_endpoint(uint16_t port)
{
	if (access("/proc/net/if_inet6", F_OK))
		return (union endpoint){ .v4 = { AF_INET, htons(port) } };
	return (union endpoint){ .v6 = { AF_INET6, htons(port) } };
}

const char *address_parse_listen(const char *text, union endpoint *endpoint)
{
	struct address address;
	const char *const error_message = address_parse(text, PROBED_TCP, &address);

	if (error_message)
		return error_message;
	if (address.transport == PROBED_UDP)
		return "cannot listen on UDP";
	*endpoint = address.endpoint;
	if (!strcmp(address.host, "localhost"))
		endpoint->v4 = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(address.port),
			.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
		};
	if (skip_prefix(&text, ":") || skip_prefix(&text, "tcp://:"))
		*endpoint = make_wildcard_endpoint(address.port);
	/* Host names are rejected, because resolving one would block the reload. */
	return endpoint->any.sa_family ? NULL : "expected an IP address to listen on, not a name";
}

socklen_t endpoint_get_size(const union endpoint *endpoint)
{
	switch (endpoint->any.sa_family) {
	case AF_INET:
		return sizeof(endpoint->v4);
	case AF_INET6:
		return sizeof(endpoint->v6);
	default:
		return sizeof(endpoint->local);
	}
}

bool endpoint_is_equal(const union endpoint *a, const union endpoint *b)
{
	return a->any.sa_family == b->any.sa_family &&
	       !memcmp(&a->any, &b->any, endpoint_get_size(a));
}

/* Returns whether `wildcard` also accepts connections to `other`. [::] includes IPv4. */
static bool is_wildcard_for(const union endpoint *wildcard, const union endpoint *other)
{
	if (wildcard->any.sa_family == AF_UNIX || other->any.sa_family == AF_UNIX ||
	    wildcard->v4.sin_port != other->v4.sin_port)
		return false;
	if (wildcard->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&wildcard->v6.sin6_addr);
	return other->any.sa_family == AF_INET && wildcard->v4.sin_addr.s_addr == INADDR_ANY;
}

bool endpoint_overlaps(const union endpoint *a, const union endpoint *b)
{
	return endpoint_is_equal(a, b) || is_wildcard_for(a, b) || is_wildcard_for(b, a);
}
