/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks a plugin's descriptor, and copies it into the layout that this daemon was built with. */
#ifndef PLUGIN_DESCRIPTOR_H
#define PLUGIN_DESCRIPTOR_H

#include <probed/plugin.h>

#define DESCRIPTOR_MAX_LABELS 8

/*
 * `copy` must be zero-initialized, and needs descriptor_free() even on failure. `copy` borrows the
 * plugin's strings and hooks.
 */
bool descriptor_import(struct probed_plugin *copy, const struct probed_plugin *source,
		       const char *path, struct probed_text *error_message);
void descriptor_free(struct probed_plugin *copy);

#endif
