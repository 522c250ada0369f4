// SPDX-License-Identifier: BSD-2-Clause
#include "base/path.h"

#include "base/memory.h"

#include <string.h>

char *path_resolve_relative(const char *file, const char *path)
{
	return format_string("%.*s%s", *path == '/' ? 0 : (int)(basename(file) - file), file, path);
}

char *path_format_descriptor(int fd)
{
	return format_string("/proc/self/fd/%d", fd);
}
