// SPDX-License-Identifier: BSD-2-Clause
#include "base/cgroup.h"

#include "base/memory.h"

#include <errno.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define HOST_ROOT_ID 1

enum hierarchy {
	V2,
	V1_CPU,
	HIERARCHY_COUNT
};

/* Leaves `directory` empty if `hierarchy` is not mounted. */
static int find_mount(enum hierarchy hierarchy, struct probed_text *directory)
{
	FILE *const mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;

	if (!mounts)
		return -errno;
	while (!directory->length && (mount = getmntent(mounts))) {
		if (hierarchy == V2 ? !strcmp(mount->mnt_type, "cgroup2")
				    : !strcmp(mount->mnt_type, "cgroup") && hasmntopt(mount, "cpu"))
			probed_text_string(directory, mount->mnt_dir);
	}
	endmntent(mounts);
	return 0;
}

static int skip_mount_point(const char **text)
{
	for (int hierarchy = 0; hierarchy < HIERARCHY_COUNT; hierarchy++) {
		AUTO_TEXT struct probed_text mount = { 0 };
		const int error = find_mount(hierarchy, &mount);

		if (error)
			return error;
		if (mount.length && !strncmp(*text, mount.data, mount.length) &&
		    strchr("/", (*text)[mount.length])) {
			*text += mount.length;
			break;
		}
	}
	return 0;
}

int cgroup_path_parse(const char *text, struct probed_path *path)
{
	const int error = skip_mount_point(&text);
	AUTO_FREE char *copy = copy_string(text);
	char *rest = copy;
	int depth = 0;

	if (error)
		return error;
	memset(path, 0, sizeof(*path));
	for (const char *name; (name = strsep(&rest, "/"));) {
		const size_t size = strlen(name) + 1;

		if (!*name || !strcmp(name, "."))
			continue;
		if (!strcmp(name, "..") || ++depth > PROBED_CGROUP_DEPTH ||
		    size > PROBED_CGROUP_NAME || path->length + size > PROBED_CGROUP_LENGTH)
			return -EINVAL;
		memcpy(path->names + path->length, name, size);
		path->length += size;
	}
	return 0;
}

void cgroup_path_format(const struct probed_path *path, struct probed_text *text)
{
	const size_t length = MIN(path->length, sizeof(path->names));

	if (path->is_outside)
		probed_text_string(text, "/..");
	if (length || !path->is_outside)
		probed_text_char(text, '/');
	for (size_t i = 0; i + 1 < length; i++)
		probed_text_char(text, (char)(path->names[i] ?: '/'));
}

bool cgroup_path_exists(const struct probed_path *path)
{
	for (int hierarchy = 0; hierarchy < HIERARCHY_COUNT; hierarchy++) {
		AUTO_TEXT struct probed_text directory = { 0 };

		if (find_mount(hierarchy, &directory) || !directory.length)
			continue;
		cgroup_path_format(path, &directory);
		if (!access(directory.data, F_OK))
			return true;
	}
	return false;
}

static int get_root_id(enum hierarchy hierarchy, __u64 *id)
{
	AUTO_TEXT struct probed_text mount = { 0 };
	const int error = find_mount(hierarchy, &mount);
	struct stat status;

	*id = mount.length && !stat(mount.data, &status) ? status.st_ino : 0;
	return error;
}

int cgroup_get_root_ids(__u64 ids[2])
{
	const int error = get_root_id(V2, &ids[V2]) ?: get_root_id(V1_CPU, &ids[V1_CPU]);

	/*
	 * In a container that mounts only its own v2 subtree, every v1 cgroup belongs to the host.
	 */
	if (!error && !ids[V1_CPU] && ids[V2] > HOST_ROOT_ID)
		ids[V1_CPU] = UINT64_MAX;
	return error;
}
