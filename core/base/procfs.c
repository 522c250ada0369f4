// SPDX-License-Identifier: BSD-2-Clause
#include "base/procfs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t procfs_read_number(const char *path, const char *key)
{
	FILE *const file = fopen(path, "re");
	int64_t number = 0;
	char line[256];

	if (!file)
		return -errno;
	while (!number && fgets(line, sizeof(line), file))
		if (!strncmp(line, key, strlen(key)))
			number = strtoll(line + strlen(key), NULL, 10);
	fclose(file);
	return number;
}
