/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SINK_RUNTIME_TRANSPORT_BACKLOG_H
#define SINK_RUNTIME_TRANSPORT_BACKLOG_H

#include <stddef.h>

/* The receive queue of a UDP server, in bytes of kernel memory. */
struct backlog {
	size_t used;
	size_t limit;
};

/* Reads the queue of the server that `fd` is connected to. Fails if the server is remote. */
int backlog_read(int fd, struct backlog *backlog);

#endif
