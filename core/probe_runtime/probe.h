/* SPDX-License-Identifier: BSD-2-Clause */
/* A running probe instance. Main thread only. */
#ifndef PROBE_RUNTIME_PROBE_H
#define PROBE_RUNTIME_PROBE_H

#include "probe_runtime/array.h"
#include "probe_runtime/cgroups.h"
#include "probe_runtime/emit.h"
#include "probe_runtime/object.h"
#include "probe_runtime/overhead.h"
#include "probe_runtime/stack_table.h"
#include "probe_runtime/table.h"

/* The states in life-cycle order. From PROBE_RUNNING on, the probe owns its instance. */
enum probe_state {
	PROBE_LOADING,	/* a worker thread may be using the BPF object */
	PROBE_ATTACHED, /* the programs do not count yet */
	PROBE_RUNNING,
	PROBE_STOPPED,	 /* the programs no longer count */
	PROBE_FINISHING, /* the last values are being collected */
};

struct probe {
	struct probed_instance *instance;
	struct store *store;
	uint32_t metric_count;
	enum probe_state state;
	int lookup_error; /* the plugin named a program or map that its object does not have */
	uint64_t stopped_at;

	/* The series that the probe updates from user space. */
	struct series_ref_set emitted[PROBED_MAX_METRICS], emitted_overflow[PROBED_MAX_METRICS],
		losses;
	struct stack_table stacks[PROBED_MAX_METRICS];
	__u64 event_window;

	/* The remaining fields are unused in a probe without a BPF object. */
	struct object object;
	struct probed_shared *shared;
	uint32_t generation;
	uint64_t attached_at;
	struct arrays arrays;
	struct table *tables[PROBED_MAX_METRICS]; /* NULL for a metric that has no rows */
	struct probed_watch *replenish_timer;
	struct cgroups cgroups;
	struct probed_timer_slot *timers;
	uint32_t timer_count;
	struct ring_buffer *ring;
	unsigned int ring_budget;
	struct overhead overhead;
};

/*
 * Loads and attaches the probe beside `predecessor`, which may be NULL, but does not start
 * counting. The caller owns `instance` until probe_start(). probe_open() and probe_free() run the
 * main loop while they wait for the kernel.
 */
int probe_open(struct probed_instance *instance, struct event_base *loop, struct store *store,
	       const struct probe *predecessor, struct probe **opened);

/* Returns once all BPF programs that were running at the call have finished. */
void probe_await_programs(void);

/* A switch has two steps, so that one probe_await_programs() before each step serves all probes. */
void probe_begin_handover(struct probe *predecessor, struct probe *successor);
void probe_start(struct probe *probe);

/*
 * Call probe_stop(), then probe_await_programs(), then probe_finish() for the last values.
 * `successor` may be NULL.
 */
void probe_stop(struct probe *probe);
void probe_finish(struct probe *probe, const struct probe *successor);

/*
 * Drains and maintains the kernel's tables between reports, while the cgroup paths of new series
 * are still available.
 */
void probe_run_maintenance(struct probe *probe);

/* Keeps free rows in the probe's tables. Repeats on a timer while any table is low on rows. */
void probe_replenish_tables(struct probe *probe);

/* Maps the timer table on first use. Returns NULL if there is none, or mapping fails. */
struct probed_timer_slot *probe_map_timers(struct probe *probe);

/* Moves all of the probe's values into the store, for an interval's report. */
void probe_collect(struct probe *probe);

/* Moves only the probe's loss counts into the store. */
void probe_collect_losses(struct probe *probe);

void probe_free(struct probe *probe); /* `probe` may be NULL */

#endif
