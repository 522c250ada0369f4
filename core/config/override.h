/* SPDX-License-Identifier: BSD-2-Clause */
/* Command-line options that override those of a configuration. */
#ifndef CONFIG_OVERRIDE_H
#define CONFIG_OVERRIDE_H

#include "options/common.h"
#include "options/error_list.h"

#include <libconfig.h>

struct override {
	const char *key;   /* "KEY" for every group that accepts it, or "INSTANCE.KEY" */
	const char *value; /* list elements are separated by commas */
	bool optional;	   /* no error if no group accepts the key */

	/* Set by overrides_apply(). */
	bool is_used;
	char nearest[64]; /* most similar option name; copied, as its plugin may be unloaded */
	size_t distance;
};

/* An `overrides` array ends with an entry whose key is NULL. A NULL array is empty. */

/*
 * Sets each override that names one of `options` in `group`. If `plugin` is not NULL, skips the
 * common options that it does not support.
 */
void overrides_apply(struct override *overrides, config_setting_t *group,
		     const struct probed_option *options, const struct probed_plugin *plugin);

void overrides_reject_unused(const struct override *overrides, struct error_list *errors);

#endif
