/* SPDX-License-Identifier: BSD-2-Clause */
/* Converts cgroup paths between text and the struct probed_path that BPF programs read. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

#include <probed/internal/layout.h>
#include <probed/text.h>

/* `text` may include the mount point. Returns -EINVAL if it has ".." or exceeds a limit. */
int cgroup_path_parse(const char *text, struct probed_path *path);

/* Appends `path` to `text` in the form "/a/b". */
void cgroup_path_format(const struct probed_path *path, struct probed_text *text);

bool cgroup_path_exists(const struct probed_path *path);

/* Gets the cgroup ids at the v2 and v1 cpu mount points. An unmounted hierarchy has id 0. */
int cgroup_get_root_ids(__u64 ids[2]);

#endif
