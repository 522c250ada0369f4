// SPDX-License-Identifier: BSD-2-Clause
/*
 * The input is a config followed by NUL-separated override keys and values. Loading must succeed or
 * report an error. Two mock plugins with every option type replace the plugin files.
 */
#include "config/config.h"
#include "base/memory.h"
#include "plugin/search.h"

#include <assert.h>
#include <string.h>

#define MAX_OVERRIDES 4

static const struct probed_option options[] = {
	{ "flag", "", PROBED_OPTION_BOOL },
	{ "number", "", PROBED_OPTION_NUMBER, .min = 1, .max = 9 },
	{ "duration", "", PROBED_OPTION_DURATION, .fallback = "1s" },
	{ "string", "", PROBED_OPTION_STRING },
	{ "strings", "", PROBED_OPTION_STRINGS },
	{ "choice", "", PROBED_OPTION_CHOICE, .choices = PROBED_NAMES("a", "b") },
	{ "choices", "", PROBED_OPTION_CHOICES, .choices = PROBED_NAMES("a", "b") },
	{ "syscalls", "", PROBED_OPTION_SYSCALLS },
	{ "address", "", PROBED_OPTION_ADDRESS },
	{ "listen", "", PROBED_OPTION_LISTEN },
	{ 0 },
};

static const struct probed_metric metrics[] = { { "latency", "", PROBED_HISTOGRAM }, { 0 } };

void search_add_default_dirs(char ***dirs)
{
}

struct module *search_load_plugin(char *const *dirs, const char *name,
				  struct probed_text *error_message)
{
	struct module *module;

	probed_text_string(error_message, "");
	if (*name != 'p' && *name != 's')
		return NULL;
	module = allocate(1, sizeof(*module));
	module->plugin = (struct probed_plugin){
		.kind = *name == 'p' ? PROBED_KIND_PROBE : PROBED_KIND_SINK,
		.name = "plugin",
		.flags = name[1] ? 0 : PROBED_PER_TASK,
		.options = options,
		.metrics = metrics,
	};
	return module;
}

void module_release(struct module *module)
{
	free(module);
}

void probed_cancel(struct probed_watch *watch)
{
}

static const char *read_next_string(const char **cursor, const char *end)
{
	*cursor += *cursor < end ? strlen(*cursor) + 1 : 0;
	return *cursor < end ? *cursor : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = memcpy(allocate(1, size + 1), data, size);
	AUTO(error_list_free) struct error_list errors = { 0 };
	struct override overrides[MAX_OVERRIDES + 1] = { 0 };
	AUTO_CONFIG struct config *config = NULL;
	const char *cursor = text;

	/* An @include could name any file on the host. */
	if (strstr(text, "@include"))
		return 0;
	for (size_t i = 0; i < MAX_OVERRIDES; i++) {
		overrides[i].key = read_next_string(&cursor, text + size);
		overrides[i].value = read_next_string(&cursor, text + size) ?: "";
	}
	config = config_load(&(struct config_source){ "input", text, overrides }, &errors);
	assert(!config == (errors.count > 0) && !config == (errors.lines.length > 0));
	assert(!config || config->options.interval >= 10 * PROBED_MS);
	return 0;
}
