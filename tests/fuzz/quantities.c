// SPDX-License-Identifier: BSD-2-Clause
/* Checks that an accepted duration or cgroup path survives a format and parse round trip. */
#include "base/cgroup.h"
#include "base/memory.h"
#include "options/duration.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static void check_duration(const char *text)
{
	AUTO_FREE char *formatted = NULL, *twice = format_string("%s %s", text, text);
	uint64_t ns, reparsed;

	if (duration_parse(text, &ns))
		return;
	formatted = format_string("%" PRIu64 "ns", ns);
	assert(!duration_parse(formatted, &reparsed) && reparsed == ns);
	assert(!ns || ns > INT64_MAX / 2 ||
	       (!duration_parse(twice, &reparsed) && reparsed == 2 * ns));
}

static void check_path(const char *text)
{
	AUTO_TEXT struct probed_text formatted = { 0 };
	struct probed_path path, reparsed;

	if (cgroup_path_parse(text, &path))
		return;
	/* The leading dot prevents the path from matching a mount point prefix. */
	probed_text_char(&formatted, '.');
	cgroup_path_format(&path, &formatted);
	assert(!cgroup_path_parse(formatted.data, &reparsed) &&
	       !memcmp(&path, &reparsed, sizeof(path)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = check_allocation(strndup((const char *)data, size));

	check_duration(text);
	check_path(text);
	return 0;
}
