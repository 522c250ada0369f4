/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared support for the end-to-end sink tests. */
#ifndef SINKS_SUPPORT_H
#define SINKS_SUPPORT_H

#include "../harness/harness.h"
#include "feed.h"

/* A process name with special characters, which any local user could set. */
#define HOSTILE "=a\"|:,;\n\033[2J\xff"

/* Returns a config with the feed probe, a JSON stdout sink, and `sinks`. */
PRINTF(1) const char *format_feed_config(const char *sinks, ...);
#define start_feed_daemon(...) daemon_start("%s", format_feed_config(__VA_ARGS__))
#define reload_feed_daemon(probed, ...) daemon_reload(probed, "%s", format_feed_config(__VA_ARGS__))

/* Like format_feed_config(), but with a separate command file, for tests with several daemons. */
const char *format_feed_config_at(const char *orders, const char *sinks);
void write_feed_command(const char *orders, const struct feed_command *order);
#define feed_samples_at(orders, ...) \
	write_feed_command(orders, &(struct feed_command){ __VA_ARGS__ })
#define feed_samples(...) feed_samples_at("orders", __VA_ARGS__)

/*
 * Runs a daemon with `sinks` while a process named HOSTILE calls getppid() WORKLOAD_CALLS times.
 * The probe "api" times the calls by comm. Returns the running daemon once all calls are reported.
 */
#define WORKLOAD_CALLS 54321
PRINTF(1) struct process *measure_workload(const char *sinks, ...);

/* Returns "" if the file does not exist. */
const char *read_file_if_exists(const char *path);

/* Returns the sum of the numbers that follow `key` on the lines that contain `mark`. */
uint64_t sum_lines(const char *text, const char *mark, const char *key);

/*
 * Each returns a non-blocking socket bound to 127.0.0.1:`port` or to `path`. A stream socket is
 * listening.
 */
int serve_port(int type, int port);
int serve_path(int type, const char *path);

/* Returns a blocking connection to 127.0.0.1:`port`, which is closed when the test ends. */
int open_connection(int port);

/* Sends `request`, and returns the complete response. */
const char *send_http_request(int port, const char *request);

#endif
