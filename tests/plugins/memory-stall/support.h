/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef MEMORY_STALL_SUPPORT_H
#define MEMORY_STALL_SUPPORT_H

#include "../../harness/harness.h"

#define MIB (1UL << 20)
#define CHUNK_SIZE (64UL << 10)

/* The first number after `key` in a file. */
uint64_t read_counter(const char *directory, const char *file, const char *key);
struct cgroup *create_memory_v2_cgroup(void);
/* A workload: reads a struct loop through the page cache, and keeps it open at a gate. */
void read_device(void *loop);

/* What a workload measured of itself. */
struct usage {
	uint64_t elapsed_ns, cpu_ns, run_queue_ns, sleep_count;
};

struct usage read_usage(void);
struct usage get_usage_since(struct usage start);
/* The stalls cover the time in which the workload was neither running nor runnable. */
void assert_stalls_cover_sleeps(struct process *probed, const char *kind,
				const struct usage *usage);

#endif
