/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SYSLOG_MESSAGE_H
#define SYSLOG_MESSAGE_H

#include <probed/net.h>

/* The message size that RFC 5424 recommends every receiver to accept. */
#define SYSLOG_MESSAGE_LIMIT 2048

struct syslog_format {
	enum probed_transport transport;
	unsigned int facility; /* facility code, 0 to 23 */
	const char *host;
	pid_t pid;
	struct probed_text message; /* private to the encoder; zero-initialize */
};

/* Appends a record as one message, framed for the transport. */
void syslog_format_record(struct syslog_format *format, const struct probed_record *record,
			  struct probed_text *text);

#endif
