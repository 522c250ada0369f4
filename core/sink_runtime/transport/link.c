// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs on a sink thread. The waits use poll() instead of the sink's event loop, because the `write`
 * hook is a callback of that loop, and must return the number of records sent.
 */
#include "sink_runtime/transport/link.h"

#include "base/memory.h"
#include "plugin/hook.h"
#include "sink_runtime/transport/backlog.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

/* Less than the sink stop timeout, so that a stalled server does not get the sink aborted. */
#define WRITE_TIMEOUT_MS 400
#define ICMP_ERROR_TIMEOUT_MS 50
#define CONNECT_TIMEOUT (5 * PROBED_SECOND)
#define MIN_BACKOFF (50 * PROBED_MS)
#define MAX_BACKOFF (5 * PROBED_SECOND)
#define RESOLVE_PERIOD (30 * PROBED_SECOND)
#define QUEUE_POLL_US 100

void link_init(struct link *link, const struct address *address)
{
	*link = (struct link){ .address = *address, .fd = -1, .backoff = MIN_BACKOFF };
}

void link_close(struct link *link)
{
	if (link->fd >= 0)
		close(TAKE(link->fd, -1));
	link->state = LINK_CLOSED;
	link->credit = 0;
}

bool link_is_stream(const struct link *link)
{
	return link->routes[link->route].type == SOCK_STREAM;
}

bool link_has_backlog(const struct link *link)
{
	int queued = 0;

	if (link->state != LINK_CLOSED && link_is_stream(link))
		ioctl(link->fd, SIOCOUTQ, &queued);
	return link->is_stalled || queued;
}

static int set_error(struct link *link, int error, const char *error_message)
{
	link->error_message = error_message;
	return link->error = error;
}

static int close_failed_route(struct link *link, int error)
{
	link_close(link);
	link->route++;
	/* EPROTOTYPE only rules out one local socket type, so keep the error of the other type. */
	if (error == -EPROTOTYPE && link->error)
		return link->error;
	return set_error(link, error, strerrordesc_np(-error));
}

static int mark_stalled(struct link *link)
{
	link->is_stalled = true;
	return set_error(link, -EAGAIN,
			 link->state == LINK_CONNECTING ? "the connection attempt timed out"
							: "the server is not reading");
}

static int get_socket_error(const struct link *link)
{
	int error = 0;

	getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	return -error;
}

static bool poll_socket(const struct link *link, short events, int timeout_ms)
{
	struct pollfd socket = { .fd = link->fd, .events = events };

	return poll(&socket, 1, timeout_ms) > 0;
}

static int wait_until_writable(struct link *link)
{
	if (!poll_socket(link, POLLOUT, link->is_stalled ? 0 : WRITE_TIMEOUT_MS))
		return mark_stalled(link);
	link->is_stalled = false;
	return 0;
}

/* Replaces `link->routes`, or leaves them unchanged on failure. */
static int resolve_routes(struct link *link)
{
	const struct address *const address = &link->address;
	const struct addrinfo hints = {
		.ai_socktype = address->transport == PROBED_TCP ? SOCK_STREAM : SOCK_DGRAM,
	};
	struct addrinfo *found;

	if (address->endpoint.any.sa_family) {
		link->routes[0] = (struct route){ address->endpoint, hints.ai_socktype };
		link->routes[1] = (struct route){ address->endpoint, SOCK_STREAM };
		link->route_count = address->transport == PROBED_LOCAL ? 2 : 1;
		link->resolved_at = probed_now();
		return 0;
	}

	OUTSIDE_HOOK;
	const int status = getaddrinfo(address->host, NULL, &hints, &found);

	link->resolved_at = probed_now();
	if (status)
		return set_error(link, -EHOSTUNREACH, gai_strerror(status));
	link->route_count = 0;
	for (const struct addrinfo *entry = found; entry && link->route_count < LINK_MAX_ROUTES;
	     entry = entry->ai_next) {
		struct route *const route = &link->routes[link->route_count++];

		memcpy(&route->endpoint, entry->ai_addr, entry->ai_addrlen);
		route->endpoint.v4.sin_port = htons(address->port);
		route->type = entry->ai_socktype;
	}
	freeaddrinfo(found);
	return 0;
}

/* Resolves the host name periodically, because an obsolete address may drop packets silently. */
static int refresh_routes(struct link *link)
{
	const struct route current = link->routes[link->route];
	const bool had_backlog = link_has_backlog(link);

	if (probed_now() - link->resolved_at < RESOLVE_PERIOD || resolve_routes(link))
		return 0;
	for (link->route = 0; link->route < link->route_count; link->route++) {
		const struct route *const route = &link->routes[link->route];

		if (route->type == current.type &&
		    endpoint_is_equal(&route->endpoint, &current.endpoint))
			return 0;
	}
	link_close(link);
	link->route = 0;
	return had_backlog ? -EHOSTDOWN : 0;
}

/* Returns 1 at end of file, 0 if connected, or a negative errno. Discards received data. */
static ssize_t read_hangup(const struct link *link)
{
	char ignored[4096];
	const ssize_t size = recv(link->fd, ignored, sizeof(ignored), 0);

	if (size < 0)
		return errno == EAGAIN ? 0 : -errno;
	return !size;
}

int link_check(struct link *link)
{
	if (link->state < LINK_UNVERIFIED)
		return 0;

	const ssize_t status = link_is_stream(link) ? read_hangup(link) : get_socket_error(link);

	if (status < 0)
		return close_failed_route(link, (int)status);
	if (status) {
		/* An orderly close: the server has read everything. */
		close_failed_route(link, -EPIPE);
		return 0;
	}
	link->backoff = MIN_BACKOFF;
	link->state = MIN(link->state, LINK_CONNECTED);
	link->credit = 0;
	return refresh_routes(link);
}

static int restart_route_search(struct link *link)
{
	if (probed_now() < link->retry_at)
		return link->error;

	const int error = resolve_routes(link);

	link->retry_at = probed_now() + link->backoff;
	link->backoff = MIN(2 * link->backoff, MAX_BACKOFF);
	if (!error) {
		link->route = 0;
		link->error = 0;
	}
	return error;
}

static int start_connecting(struct link *link)
{
	const struct route *const route = &link->routes[link->route];

	link->fd = socket(route->endpoint.any.sa_family, route->type | SOCK_NONBLOCK | SOCK_CLOEXEC,
			  0);
	if (link->fd < 0)
		return -errno;
	if (!connect(link->fd, &route->endpoint.any, endpoint_get_size(&route->endpoint))) {
		link->state =
			link->address.transport == PROBED_UDP ? LINK_UNVERIFIED : LINK_CONNECTED;
		return 0;
	}
	if (errno != EINPROGRESS)
		return -errno;
	link->state = LINK_CONNECTING;
	link->connect_deadline = probed_now() + CONNECT_TIMEOUT;
	return 0;
}

/* Returns -EINPROGRESS for a slow handshake, which the next batch checks again. */
static int finish_connecting(struct link *link)
{
	if (wait_until_writable(link))
		return probed_now() < link->connect_deadline ? -EINPROGRESS : -ETIMEDOUT;
	link->state = LINK_CONNECTED;
	return get_socket_error(link);
}

int link_connect(struct link *link)
{
	int error = 0;

	if (link->route >= link->route_count && (error = restart_route_search(link)))
		return error;
	while (link->route < link->route_count) {
		error = link->state == LINK_CLOSED ? start_connecting(link) : 0;
		if (!error && link->state == LINK_CONNECTING)
			error = finish_connecting(link);
		if (!error || error == -EINPROGRESS)
			break;
		error = close_failed_route(link, error);
	}
	return error;
}

/*
 * A default UDP receive queue holds about 90 datagrams, and one interval can have far more.
 * For a local server, the sink fills at most half of the queue, leaving space for other senders.
 */
static int wait_for_queue_space(struct link *link, size_t size)
{
	const size_t cost = 2 * size + 1024; /* upper bound on the skb truesize */
	uint64_t deadline = 0;
	struct backlog queue;

	while (link->credit < cost) {
		if (backlog_read(link->fd, &queue)) {
			link->credit = SIZE_MAX;
			break;
		}
		link->state = MAX(link->state, LINK_CONNECTED);
		link->credit = queue.limit / 2 - MIN(queue.used, queue.limit / 2);
		if (!queue.used || link->credit >= cost)
			break;
		deadline = deadline ?: probed_now() + WRITE_TIMEOUT_MS * PROBED_MS;
		if (link->is_stalled || probed_now() > deadline)
			return mark_stalled(link);
		usleep(QUEUE_POLL_US);
	}
	link->is_stalled = false;
	link->credit -= MIN(cost, link->credit);
	return 0;
}

/* Checks only a batch's first datagram, for which an ICMP error is unambiguous. */
static int wait_for_icmp_error(struct link *link)
{
	if (link->state != LINK_BATCH_VERIFIED &&
	    poll_socket(link, 0, link->state == LINK_UNVERIFIED ? ICMP_ERROR_TIMEOUT_MS : 0))
		return get_socket_error(link);
	link->state = LINK_BATCH_VERIFIED;
	return 0;
}

ssize_t link_send(struct link *link, const char *data, size_t size)
{
	const bool udp = link->address.transport == PROBED_UDP;
	ssize_t sent;
	int error;

	if ((udp && wait_for_queue_space(link, size)) ||
	    (link->is_stalled && wait_until_writable(link)))
		return -EAGAIN;
	while ((sent = send(link->fd, data, size, MSG_NOSIGNAL)) < 0) {
		if (errno == EMSGSIZE)
			return -EMSGSIZE;
		if (errno != EAGAIN)
			return close_failed_route(link, -errno);
		if (wait_until_writable(link))
			return -EAGAIN;
	}
	if (udp && (error = wait_for_icmp_error(link)))
		return close_failed_route(link, error);
	return sent;
}
