/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds plugins by name in a NULL-terminated list of directories. */
#ifndef PLUGIN_SEARCH_H
#define PLUGIN_SEARCH_H

#include "plugin/module.h"

/* Appends the directories in $PROBED_PLUGIN_DIR, or else the built-in directory, to `dirs`. */
void search_add_default_dirs(char ***dirs);

/* Calls module_load() on the first `name`.so in `dirs`. */
struct module *search_load_plugin(char *const *dirs, const char *name,
				  struct probed_text *error_message);

/* Returns the sorted names of all plugins in `dirs`. Free the array with strings_free(). */
char **search_list_plugins(char *const *dirs);

#endif
