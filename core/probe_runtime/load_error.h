/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Turns an error from libbpf or the kernel into a one-line message with a fix. State is per thread.
 */
#ifndef PROBE_RUNTIME_LOAD_ERROR_H
#define PROBE_RUNTIME_LOAD_ERROR_H

#include <probed/plugin.h>

/* Clears the recorded libbpf warning. With $PROBED_DEBUG set, all warnings are also printed. */
void load_error_reset(void);

/*
 * Calls probed_fail(). `action` completes "cannot ...". Returns -EPERM for missing privilege, and
 * -EOPNOTSUPP only for a feature that the kernel lacks.
 */
int load_error_report(struct probed_instance *instance, int error, const char *action);

#endif
