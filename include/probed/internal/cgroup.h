/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Resolves a task's cgroup. The BPF program reads the path, so that a filter applies as soon as a
 * cgroup is created and a label is still available after the cgroup is removed.
 */
#ifndef PROBED_INTERNAL_CGROUP_H
#define PROBED_INTERNAL_CGROUP_H

#include <probed/internal/instance.h>

#define PROBED_CGROUP_MAX_LEVEL 64
#define PROBED_CGROUP_OUTSIDE 0x100

/* A cgroup word is the kernel's cgroup id shifted left by two, with these flags in the low bits. */
#define PROBED_CGROUP_MATCHES 1
#define PROBED_CGROUP_V1 2
#define PROBED_CGROUP_UNKNOWN PROBED_CGROUP_V1

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct probed_path);
} probed_cgroups SEC(".maps");

static const struct probed_path probed_empty_path;

/*
 * Returns the task's v2 cgroup or, if that is the root, its cpu controller's cgroup, which may be
 * v1. Stores the cgroup word in `id`.
 */
static __always_inline const struct cgroup___probed *probed_cgroup_find(probed_task_t *task,
									__u64 *id)
{
	const struct cgroup___probed *cgroup = task->cgroups->dfl_cgrp;

	/*
	 * Read `id` in each branch: a pointer that may come from either needs a check at every
	 * load.
	 */
	*id = PROBED_ONCE(cgroup->kn->id) << 2;
	if (bpf_core_field_exists(task->sched_task_group) && cgroup->level == 0) {
		const struct cgroup___probed *const cpu = task->sched_task_group->css.cgroup;

		if (cpu->level > 0) {
			cgroup = cpu;
			*id = cpu->kn->id << 2 | PROBED_CGROUP_V1;
		}
	}
	return cgroup;
}

__noinline __u64 probed_cgroup_get_ancestor(__u64 address, int levels)
{
	const struct cgroup___probed *cgroup = (void *)address;

	for (int i = 0; i < levels && i < PROBED_CGROUP_MAX_LEVEL; i++)
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	return (__u64)cgroup;
}

/*
 * Returns the number of names in the cgroup's path. If the cgroup is not below the one that the
 * daemon sees as "/", counts from the host's root and adds PROBED_CGROUP_OUTSIDE.
 */
__noinline int probed_cgroup_get_depth(__u64 address)
{
	const struct cgroup___probed *cgroup = (void *)address;
	const __u64 root = BPF_CORE_READ(cgroup, root, hierarchy_id)
				   ? probed_settings.cgroup_roots[1]
				   : probed_settings.cgroup_roots[0];
	int depth = 0;

	for (; depth <= PROBED_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(cgroup, kn, id) == root)
			return depth;
		if (!BPF_CORE_READ(cgroup, level))
			break;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return root ? depth | PROBED_CGROUP_OUTSIDE : depth;
}

/*
 * Fills in `path`. Each byte is written once, with its final value, so two CPUs may fill one `path`
 * concurrently. The ancestors are walked again for each name, because an array of them would use a
 * quarter of the BPF stack.
 */
__noinline int probed_cgroup_read_path(__u64 address, struct probed_path *path)
{
	const struct cgroup___probed *cgroup = (void *)address;
	const __u64 last = probed_cgroup_get_ancestor(address, BPF_CORE_READ(cgroup, level) -
								       PROBED_CGROUP_DEPTH);
	__u32 depth = probed_cgroup_get_depth(last);
	__u64 length = 0;

	if (!path)
		return 0;
	path->is_outside = depth / PROBED_CGROUP_OUTSIDE;
	depth %= PROBED_CGROUP_OUTSIDE;
	for (__u32 i = 0; i < depth && i < PROBED_CGROUP_DEPTH && length < PROBED_CGROUP_LENGTH;
	     i++) {
		long size;

		cgroup = (void *)probed_cgroup_get_ancestor(last, (int)(depth - 1 - i));
		size = bpf_probe_read_kernel_str(path->names + length, PROBED_CGROUP_NAME,
						 BPF_CORE_READ(cgroup, kn, name));
		if (size <= 0)
			break;
		length += size;
	}
	path->length = length;
	__sync_lock_test_and_set(&path->complete, true);
	return 0;
}

static __always_inline bool probed_path_matches(const struct probed_path *path)
{
	for (__u32 i = 0; i < PROBED_CGROUP_LENGTH && i < probed_settings.cgroup.length; i++)
		if (path->names[i] != probed_settings.cgroup.names[i])
			return false;
	return !path->is_outside && path->length >= probed_settings.cgroup.length;
}

/*
 * Stores the cgroup's path for the daemon. Returns `id`, with PROBED_CGROUP_MATCHES if the `cgroup`
 * filter matches.
 */
__noinline __u64 probed_cgroup_register(__u64 id, __u64 address)
{
	struct probed_path *path = bpf_map_lookup_elem(&probed_cgroups, &id);

	if (!path) {
		bpf_map_update_elem(&probed_cgroups, &id, &probed_empty_path, BPF_NOEXIST);
		path = bpf_map_lookup_elem(&probed_cgroups, &id);
	}
	if (!path) {
		probed_lose(PROBED_LOST_MAP_FULL);
		return PROBED_CGROUP_UNKNOWN;
	}
	if (!PROBED_ONCE(path->complete))
		probed_cgroup_read_path(address, path);
	return probed_path_matches(path) ? id | PROBED_CGROUP_MATCHES : id;
}

static __always_inline __u64 *probed_cgroup_get_cache_slot(__u64 id)
{
	return &probed_shared.cgroups[id * PROBED_GOLDEN >> (64 - PROBED_CGROUP_CACHE_BITS)];
}

static __always_inline __u64 probed_cgroup_look_up(const void *task)
{
	__u64 id, *cached, known;
	const struct cgroup___probed *const cgroup = probed_cgroup_find(task, &id);

	cached = probed_cgroup_get_cache_slot(id);
	known = PROBED_ONCE(*cached);
	if ((known & ~PROBED_CGROUP_MATCHES) != id) {
		known = probed_cgroup_register(id, probed_address(cgroup));
		PROBED_ONCE(*cached) = known;
	}
	return known;
}

static __always_inline __u64 probed_cgroup(const void *task)
{
	return probed_cgroup_look_up(task) & ~PROBED_CGROUP_MATCHES;
}

#endif
