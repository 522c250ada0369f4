/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PROBE_RUNTIME_FUNCTIONS_H
#define PROBE_RUNTIME_FUNCTIONS_H

struct probed_instance;

/*
 * Cancels the pending lookups of `instance`. The worker and its helper stop when the last client is
 * removed.
 */
void function_lookup_remove_client(const struct probed_instance *instance);

#endif
