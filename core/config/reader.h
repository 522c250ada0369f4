/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the values of an option table from a libconfig group. */
#ifndef CONFIG_READER_H
#define CONFIG_READER_H

#include "config/source.h"
#include "options/values.h"

#include <libconfig.h>

/* The source that is being parsed, and the list that receives its errors. */
struct parse_context {
	const struct source *source;
	struct error_list *errors;
	struct override *overrides;
};

/* Returns "FILE:LINE" for `setting`. */
const char *parse_context_get_location(const struct parse_context *context,
				       const config_setting_t *setting);

/* Reads each of `options` from `group`, or uses its default. Ignores the group's other keys. */
void values_read(struct values *values, const struct probed_option *options,
		 const config_setting_t *group, const struct parse_context *context);

#endif
