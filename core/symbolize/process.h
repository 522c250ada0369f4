/* SPDX-License-Identifier: BSD-2-Clause */
/* Each process's executable mappings as of the timestamp of the stack being resolved. */
#ifndef SYMBOLIZE_PROCESS_H
#define SYMBOLIZE_PROCESS_H

#include "symbolize/mmap_event_log.h"

#include <probed/internal/stack_layout.h>

struct process {
	pid_t pid;
	struct mappings mappings;
	struct file *perf_map;
	bool is_perf_map_searched; /* reset by each sweep */
	bool is_sampled;	   /* a probe has sent a record for this process */
	bool has_exited;	   /* as of the last sweep */
	unsigned int sweep_count;
	UT_hash_handle hh;
};

struct processes {
	struct mmap_event_log *event_log;
	struct binary_cache *cache;
	struct process *table;
	unsigned int gap_count; /* event log gaps that cover the current time */
};

/* Applies the logged events up to `time`. Events that have been applied are never undone. */
void processes_advance(struct processes *processes, uint64_t time);

/*
 * Advances to task->time and opens the binaries of the task's process. Returns NULL if the
 * process's mappings are unavailable.
 */
struct process *processes_resolve_task(struct processes *processes,
				       const struct probed_stack_task *task);

/*
 * Returns a reference to the perf map of the process of `task`, or NULL. The caller releases the
 * reference.
 */
struct file *open_task_perf_map(struct binary_cache *cache, const struct probed_stack_task *task);

/*
 * Evicts exited and unsampled processes. Call this function about once a second, after
 * processes_advance().
 */
void processes_sweep(struct processes *processes);
void processes_clear(struct processes *processes);

#endif
