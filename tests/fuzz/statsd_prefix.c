// SPDX-License-Identifier: BSD-2-Clause
/* Checks that an accepted prefix cannot corrupt a statsd line, for any host name. */
#include "../../sinks/statsd/name.h"
#include "base/memory.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *prefix = check_allocation(strndup((const char *)data, size));
	AUTO_TEXT struct probed_text name = { 0 };

	if (statsd_expand_prefix(&name, prefix, "a.b|c:\n"))
		assert(!strpbrk(name.data, ":|\n #,;=") && !strstr(name.data, ".."));
	return 0;
}
