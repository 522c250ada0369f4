// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/cgroups.h"

#include "base/cgroup.h"
#include "base/memory.h"

#include <bpf/bpf.h>
#include <uthash.h>

/*
 * An evicted path is kept until the next eviction, because undrained rows may still refer to its
 * id.
 */
struct evicted_path {
	uint64_t id;
	struct probed_text path;
	UT_hash_handle hh;
};

static bool read_path(const struct cgroups *cgroups, uint64_t id, struct probed_text *text)
{
	struct probed_path path;

	if (bpf_map_lookup_elem(cgroups->map_fd, &id, &path) || !path.complete)
		return false;
	cgroup_path_format(&path, text);
	return true;
}

void cgroups_format_path(const struct cgroups *cgroups, uint64_t id, struct probed_text *text)
{
	const struct evicted_path *evicted;

	HASH_FIND(hh, cgroups->evicted, &id, sizeof(id), evicted);
	if (evicted)
		probed_text_string(text, evicted->path.data);
	else if (id && !read_path(cgroups, id, text))
		probed_text_string(text, "other");
}

static void evict_path(struct cgroups *cgroups, uint64_t id)
{
	struct probed_text path = { 0 };
	struct evicted_path *evicted;

	if (!read_path(cgroups, id, &path))
		return;
	evicted = allocate(1, sizeof(*evicted));
	*evicted = (struct evicted_path){ id, path };
	HASH_ADD(hh, cgroups->evicted, id, sizeof(id), evicted);
	bpf_map_delete_elem(cgroups->map_fd, &id);
}

void cgroups_evict_paths(struct cgroups *cgroups)
{
	uint64_t ids[CGROUPS_CAPACITY];
	size_t count = 0;

	while (count < CGROUPS_CAPACITY &&
	       !bpf_map_get_next_key(cgroups->map_fd, count ? &ids[count - 1] : NULL, &ids[count]))
		count++;
	if (count < CGROUPS_CAPACITY / 2)
		return;
	cgroups_free(cgroups);
	while (count)
		evict_path(cgroups, ids[--count]);
	for (size_t i = 0; i < ARRAY_SIZE(cgroups->shared->cgroups); i++)
		__atomic_store_n(&cgroups->shared->cgroups[i], 0, __ATOMIC_RELAXED);
}

void cgroups_free(struct cgroups *cgroups)
{
	struct evicted_path *evicted = cgroups->evicted;

	HASH_CLEAR(hh, cgroups->evicted);
	while (evicted) {
		probed_text_free(&evicted->path);
		free(TAKE(evicted, evicted->hh.next));
	}
}
