// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/notify.h"

#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SEND_TIMEOUT_SECONDS 1

/* The socket stays open, so that watchdog pings still work when descriptors are exhausted. */
static void send_notification(const char *message)
{
	const char *const path = getenv("NOTIFY_SOCKET");
	const size_t length = path ? strlen(path) : 0;
	const struct timeval timeout = { .tv_sec = SEND_TIMEOUT_SECONDS };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	static int fd = -1;

	if (!length || length > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	if (fd < 0)
		fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    sendto(fd, message, strlen(message), 0, (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + length) < 0)
		log_warning("cannot notify %s: %s", path, strerror(errno));
}

void notify_ready(void)
{
	send_notification("READY=1");
}

void notify_reloading(void)
{
	AUTO_FREE char *message = format_string("RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
						(uint64_t)(probed_now() / PROBED_US));

	send_notification(message);
}

void notify_stopping(void)
{
	send_notification("STOPPING=1");
}

uint64_t notify_get_watchdog_timeout(void)
{
	const char *const period = getenv("WATCHDOG_USEC"), *const pid = getenv("WATCHDOG_PID");

	if (!period || (pid && strtol(pid, NULL, 10) != getpid()))
		return 0;
	return strtoull(period, NULL, 10) * PROBED_US;
}

void notify_send_keepalive(void)
{
	send_notification("WATCHDOG=1");
}
