/* SPDX-License-Identifier: BSD-2-Clause */
/* Maps the cgroup ids in one probe's labels to the paths that its BPF programs recorded. */
#ifndef PROBE_RUNTIME_CGROUPS_H
#define PROBE_RUNTIME_CGROUPS_H

#include <probed/internal/layout.h>
#include <probed/text.h>

#define CGROUPS_CAPACITY 4096

/* Zero-initialize, then set `map_fd` and `shared`. */
struct cgroups {
	int map_fd;
	struct probed_shared *shared;
	struct evicted_path *evicted;
};

void cgroups_format_path(const struct cgroups *cgroups, uint64_t id, struct probed_text *text);

/* Empties the kernel's path table if it is half full. The programs record live cgroups again. */
void cgroups_evict_paths(struct cgroups *cgroups);

void cgroups_free(struct cgroups *cgroups);

#endif
