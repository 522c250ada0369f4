/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef MEMORY_STALL_H
#define MEMORY_STALL_H

enum memory_stall_metric {
	MEMORY_STALL
};

/* The values of the label `kind`. */
enum stall_kind {
	STALL_DIRECT_RECLAIM,
	STALL_CGROUP_RECLAIM,
	STALL_COMPACTION,
	STALL_DIRTY_THROTTLE,
	STALL_KIND_COUNT,
};

#endif
