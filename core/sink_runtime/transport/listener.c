// SPDX-License-Identifier: BSD-2-Clause
/* Listening sockets, shared between an instance and its successor. Main thread only. */
#include "sink_runtime/transport/listener.h"

#include "base/memory.h"
#include "base/privilege.h"
#include "plugin/instance.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <utlist.h>

#define BACKLOG 128
#define SOCKET_MODE 0660

struct listener {
	union endpoint endpoint;
	mode_t mode;
	int fd;
	struct stat file; /* the unix socket's file; `fd` pins the inode, so st_ino is not reused */
	unsigned int references;
	struct listener *next;
};

static struct listener *listeners;

static void set_socket_option(int fd, int name, int value)
{
	setsockopt(fd, SOL_SOCKET, name, &value, sizeof(value));
}

/*
 * A reload from 127.0.0.1:P to 0.0.0.0:P briefly needs both addresses bound. SO_REUSEPORT is set
 * only during that bind(); otherwise a second daemon would silently receive half the connections.
 */
static void set_port_reuse(int fd, const union endpoint *endpoint, bool shared)
{
	const struct listener *other;

	LL_FOREACH(listeners, other) {
		if (!endpoint_overlaps(&other->endpoint, endpoint))
			continue;
		set_socket_option(other->fd, SO_REUSEPORT, shared);
		set_socket_option(fd, SO_REUSEPORT, shared);
	}
}

/* Unlinks the path only if it is a socket with no listener, as left by a killed daemon. */
static void remove_stale_socket(const union endpoint *endpoint)
{
	AUTO_CLOSE const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stat file;

	if (!lstat(endpoint->local.sun_path, &file) && S_ISSOCK(file.st_mode) &&
	    connect(fd, &endpoint->any, endpoint_get_size(endpoint)) && errno == ECONNREFUSED)
		unlink(endpoint->local.sun_path);
}

static int open_socket(const union endpoint *endpoint, mode_t mode)
{
	AUTO_CLOSE int fd =
		socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error = 0;

	if (fd < 0)
		return -errno;
	if (endpoint->any.sa_family == AF_UNIX) {
		remove_stale_socket(endpoint);
		fchmod(fd, mode); /* bind() creates the file with `mode` & ~umask */
	}
	set_socket_option(fd, SO_REUSEADDR, true);
	set_port_reuse(fd, endpoint, true);
	if (bind(fd, &endpoint->any, endpoint_get_size(endpoint)) || listen(fd, BACKLOG))
		error = -errno;
	set_port_reuse(fd, endpoint, false);
	return error ?: TAKE(fd, -1);
}

/* Returns false if the socket file was deleted, or replaced by another process. */
static bool is_address_owner(const struct listener *listener)
{
	struct stat file;

	return listener->endpoint.any.sa_family != AF_UNIX ||
	       (!lstat(listener->endpoint.local.sun_path, &file) &&
		file.st_dev == listener->file.st_dev && file.st_ino == listener->file.st_ino);
}

int listener_open(const union endpoint *endpoint, mode_t mode)
{
	struct listener *listener;
	int fd;

	LL_FOREACH(listeners, listener) {
		if (endpoint_is_equal(&listener->endpoint, endpoint) && listener->mode == mode &&
		    is_address_owner(listener)) {
			listener->references++;
			return listener->fd;
		}
	}
	fd = open_socket(endpoint, mode);
	if (fd < 0)
		return fd;
	listener = allocate(1, sizeof(*listener));
	*listener =
		(struct listener){ .endpoint = *endpoint, .mode = mode, .fd = fd, .references = 1 };
	if (endpoint->any.sa_family == AF_UNIX)
		lstat(endpoint->local.sun_path, &listener->file);
	LL_PREPEND(listeners, listener);
	return fd;
}

int probed_listen(struct probed_instance *self, const char *address)
{
	PRIVILEGED;
	union endpoint endpoint;
	const char *const error_message = address_parse_listen(address, &endpoint);
	int fd;

	if (error_message)
		return probed_fail(self, -EINVAL, "%s: %s", address, error_message);
	self->uses_network |= endpoint.any.sa_family != AF_UNIX;
	fd = listener_open(&endpoint, SOCKET_MODE);
	if (fd == -EACCES && endpoint.any.sa_family != AF_UNIX)
		return probed_fail(self, fd, "listening on %s needs CAP_NET_BIND_SERVICE", address);
	if (fd < 0)
		return probed_fail(self, fd, "cannot listen on %s: %s", address, strerror(-fd));
	return fd;
}

void probed_unlisten(int fd)
{
	struct listener *listener;

	LL_SEARCH_SCALAR(listeners, listener, fd, fd);
	if (!listener || --listener->references)
		return;
	if (listener->endpoint.any.sa_family == AF_UNIX && is_address_owner(listener))
		unlink(listener->endpoint.local.sun_path);
	close(fd);
	LL_DELETE(listeners, listener);
	free(listener);
}
