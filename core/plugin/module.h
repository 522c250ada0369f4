/* SPDX-License-Identifier: BSD-2-Clause */
/* A loaded, reference-counted plugin file. Use only on the main thread. */
#ifndef PLUGIN_MODULE_H
#define PLUGIN_MODULE_H

#include <probed/plugin.h>
#include <sys/stat.h>

struct module {
	/* The descriptor, converted to this daemon's layout. Its tables are never NULL. */
	struct probed_plugin plugin;
	char *path;

	struct stat identity;
	int copy_fd;
	void *handle;
	unsigned int references;
	struct module *next;
};

/*
 * Returns a new reference, reusing a loaded module if the file is unchanged. On failure, appends
 * the cause and its fix to `error_message` and returns NULL.
 */
struct module *module_load(const char *path, struct probed_text *error_message);

/* `module` may be NULL. */
void module_release(struct module *module);

#endif
