/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef DAEMON_STATUS_H
#define DAEMON_STATUS_H

#include "daemon/overhead_monitor.h"

/* Appends the output of `probed status` to `text`. `monitor` must have completed a sample. */
void status_describe(const struct overhead_monitor *monitor, const char *config_name,
		     uint64_t uptime_ns, struct probed_text *text);

#endif
