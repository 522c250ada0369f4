/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends the daemon's state to the service manager at $NOTIFY_SOCKET, if that is set. */
#ifndef DAEMON_NOTIFY_H
#define DAEMON_NOTIFY_H

#include <stdint.h>

void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);

/* Returns the maximum time between notify_send_keepalive() calls, or 0 without a watchdog. */
uint64_t notify_get_watchdog_timeout(void);
void notify_send_keepalive(void);

#endif
