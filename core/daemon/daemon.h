/* SPDX-License-Identifier: BSD-2-Clause */
/* The main loop: signals, timers, and the pipeline that they drive. */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include "daemon/pipeline.h"

struct daemon;

enum daemon_mode {
	DAEMON_SERVICE,
	/* Never reloads, so `source` need not outlive daemon_start(). Waits for slow sinks. */
	DAEMON_ONCE,
};

/* Loads the configuration and starts its instances. On failure, logs and returns NULL. */
struct daemon *daemon_start(const struct config_source *source, enum daemon_mode mode);

#define RELOADED "reloaded %s"
#define RELOAD_REFUSED "reload refused; the previous configuration remains active"

struct pipeline *daemon_get_pipeline(struct daemon *daemon);

/* Runs until SIGINT, SIGTERM or daemon_request_stop(), or for `duration_ns` if that is nonzero. */
void daemon_run(struct daemon *daemon, uint64_t duration_ns);
void daemon_request_stop(struct daemon *daemon);

/*
 * Reports the last interval and frees `daemon`. Returns false if the output is incomplete: a sink
 * dropped a record (DAEMON_ONCE) or failed to write its buffer (DAEMON_SERVICE). If a sink thread
 * is stuck, exits the process with `status`, or with 1 if a hook hangs or a buffer is lost.
 */
bool daemon_shut_down(struct daemon *daemon, int status);

#endif
