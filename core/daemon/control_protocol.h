/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The control socket's protocol. The client sends a one-line request. The daemon sends a status
 * line followed by human-readable text, and closes the connection.
 */
#ifndef DAEMON_CONTROL_PROTOCOL_H
#define DAEMON_CONTROL_PROTOCOL_H

#define REQUEST_RELOAD "reload"
#define REQUEST_STATUS "status"

#define RESPONSE_OK "ok\n"
#define RESPONSE_FAILED "failed\n"

#endif
