// SPDX-License-Identifier: BSD-2-Clause
#include "plugin/search.h"

#include "base/memory.h"
#include "options/error_list.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#define SUFFIX ".so"

void search_add_default_dirs(char ***dirs)
{
	AUTO_FREE char *list = copy_string(secure_getenv("PROBED_PLUGIN_DIR") ?: PLUGIN_DIR);
	char *rest = list;

	for (const char *dir; (dir = strsep(&rest, ":"));)
		if (*dir)
			strings_append(dirs, copy_string(dir));
}

static void report_missing_plugin(char *const *dirs, const char *name,
				  struct probed_text *error_message)
{
	struct suggestion suggestion = { .input = name };
	char **const names = search_list_plugins(dirs);

	probed_text_printf(error_message, "no plugin \"%s\": there is no %s" SUFFIX " in", name,
			   name);
	for (char *const *dir = dirs; dir && *dir; dir++)
		probed_text_printf(error_message, "%s %s", dir == dirs ? "" : " or", *dir);
	probed_text_string(error_message, "; install it, or add its directory to plugin_path");
	for (char **other = names; other && *other; other++)
		suggestion_add_candidate(&suggestion, *other);
	if (suggestion.best)
		probed_text_printf(error_message, "; did you mean \"%s\"?", suggestion.best);
	strings_free(names);
}

struct module *search_load_plugin(char *const *dirs, const char *name,
				  struct probed_text *error_message)
{
	if (strchr(name, '/')) {
		probed_text_printf(
			error_message,
			"\"%s\" is a path; give the plugin's name, and put its directory in plugin_path",
			name);
		return NULL;
	}
	for (char *const *dir = dirs; dir && *dir; dir++) {
		AUTO_FREE char *path = format_string("%s/%s" SUFFIX, *dir, name);

		if (!access(path, F_OK) || errno != ENOENT)
			return module_load(path, error_message);
	}
	report_missing_plugin(dirs, name, error_message);
	return NULL;
}

static void insert_sorted(char ***names, const char *name)
{
	size_t index = 0;

	for (char **other = *names; other && *other; other++, index++)
		if (!strcmp(*other, name))
			return;
	strings_append(names, copy_string(name));
	for (char **list = *names; index && strcmp(list[index - 1], list[index]) > 0; index--) {
		char *const later = list[index - 1];

		list[index - 1] = list[index];
		list[index] = later;
	}
}

char **search_list_plugins(char *const *dirs)
{
	char **names = NULL;

	for (char *const *dir = dirs; dir && *dir; dir++) {
		DIR *const listing = opendir(*dir);

		for (struct dirent *entry; listing && (entry = readdir(listing));) {
			char *const suffix = strrchr(entry->d_name, '.');

			if (suffix && suffix > entry->d_name && !strcmp(suffix, SUFFIX)) {
				*suffix = '\0';
				insert_sorted(&names, entry->d_name);
			}
		}
		if (listing)
			closedir(listing);
	}
	return names;
}
