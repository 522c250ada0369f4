/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts specific to DAEMON_SERVICE: control sockets, the overhead monitor and the watchdog. */
#ifndef DAEMON_SERVICE_H
#define DAEMON_SERVICE_H

#include "daemon/daemon.h"

struct service;

struct service *service_new(struct daemon *daemon, const struct config_source *source);
void service_free(struct service *service); /* `service` may be NULL */

/* Returns whether a `probed reload` client is waiting for a reload that has not begun. */
bool service_has_reload_request(const struct service *service);

/*
 * service_begin_reload() recreates deleted socket files; service_end_reload() responds to clients.
 */
void service_begin_reload(struct service *service);
void service_end_reload(struct service *service, bool accepted, const struct error_list *errors);

/*
 * Two-phase socket reload. service_prepare_sockets() opens the sockets that `config` and the
 * command line specify, and may add to `errors`. service_commit_sockets() keeps the new sockets if
 * `accepted`, and otherwise the old sockets.
 */
bool service_prepare_sockets(struct service *service, const struct config *config,
			     struct error_list *errors);
void service_commit_sockets(struct service *service, bool accepted);

#endif
