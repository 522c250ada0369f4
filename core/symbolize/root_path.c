// SPDX-License-Identifier: BSD-2-Clause
/*
 * Emulates RESOLVE_IN_ROOT, because systemd's RestrictSUIDSGID makes openat2() fail. The kernel
 * resolves one component at a time and never follows a symbolic link or "..": either component
 * rewrites the path, and the walk restarts at the root. A concurrent rename therefore cannot expose
 * a parent of the root.
 */
#include "symbolize/root_path.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MAX_RESTARTS 64

/* Replaces the bytes of `path` from `start` to `end`. Returns -ERESTART, or another error. */
static int splice_path(char path[PATH_MAX], size_t start, size_t end, const char *replacement)
{
	AUTO_FREE char *spliced =
		format_string("%.*s%s%s", (int)start, path, replacement, path + end);

	return snprintf(path, PATH_MAX, "%s", spliced) < PATH_MAX ? -ERESTART : -ENAMETOOLONG;
}

/* Returns a descriptor or a negative errno; -ERESTART after rewriting `path`. */
static int walk_path(int root, char path[PATH_MAX])
{
	AUTO_CLOSE int current = -1;
	size_t parent_start = 0, end = 0;

	for (size_t start; path[start = end + strspn(path + end, "/")]; parent_start = start) {
		char name[NAME_MAX + 1], target[PATH_MAX];
		AUTO_CLOSE const int parent = TAKE(current, -1);
		ssize_t length;

		end = start + strcspn(path + start, "/");
		if (snprintf(name, sizeof(name), "%.*s", (int)(end - start), path + start) >
		    NAME_MAX)
			return -ENAMETOOLONG;
		if (!strcmp(name, ".") || !strcmp(name, ".."))
			return splice_path(path, name[1] ? parent_start : start, end, "");
		current = openat(parent < 0 ? root : parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (current < 0)
			return -errno;
		length = readlinkat(current, "", target, sizeof(target) - 1);
		if (length > 0) {
			target[length] = '\0';
			return splice_path(path, *target == '/' ? 0 : start, end, target);
		}
	}
	return current < 0 ? -EISDIR : TAKE(current, -1);
}

int open_in_root(const char *root, const char *path)
{
	AUTO_CLOSE const int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char rewritten[PATH_MAX];

	if (directory < 0)
		return -errno;
	if (!memccpy(rewritten, path, '\0', sizeof(rewritten)))
		return -ENAMETOOLONG;
	for (int i = 0; i <= MAX_RESTARTS; i++) {
		const int result = walk_path(directory, rewritten);

		if (result != -ERESTART)
			return result;
	}
	return -ELOOP;
}
