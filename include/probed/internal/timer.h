/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A timer for each task. The key is the task's address, which neither exec nor the reuse of ids
 * changes. The table is preallocated, because a scheduler hook must not allocate.
 */
#ifndef PROBED_INTERNAL_TIMER_H
#define PROBED_INTERNAL_TIMER_H

#include <probed/bpf/table.h>
#include <probed/internal/filter.h>

PROBED_ARRAY(probed_timers, struct probed_timer_slot);

#define PROBED_TIMER_TABLE                                                   \
	((struct probed_table){ &probed_timers, probed_settings.timer_shift, \
				PROBED_TASK_ALIGNMENT_BITS, PROBED_TABLE_MAX_STEPS })

static __noinline void *probed_timer_search(__u64 key)
{
	return probed_table_search(PROBED_TIMER_TABLE, key);
}

static __always_inline struct probed_timer_slot *probed_timer_find_slot(void *task)
{
	return probed_table_find(PROBED_TIMER_TABLE, probed_address(task), probed_timer_search);
}

static __always_inline struct probed_timer *probed_timer_find(void *task)
{
	struct probed_timer_slot *const slot = probed_timer_find_slot(task);

	return slot ? &slot->timer : NULL;
}

/* Also fails without PROBED_TIMES_TASKS, because there is then no table. */
static __noinline struct probed_timer *probed_timer_create(void *task)
{
	struct probed_timer_slot *const slot =
		probed_table_insert(PROBED_TIMER_TABLE, probed_address(task));

	if (slot)
		return &slot->timer;
	probed_lose(PROBED_LOST_MAP_FULL);
	return NULL;
}

static __always_inline struct probed_timer *probed_timer(void *task)
{
	if (!probed_attached() || !probed_selects(task))
		return NULL;
	return probed_timer_find(task) ?: probed_timer_create(task);
}

static __always_inline struct probed_timer *probed_timer_start(void *task)
{
	struct probed_timer *const timer = probed_timer(task);

	if (timer)
		timer->start = bpf_ktime_get_ns();
	return timer;
}

static __always_inline void probed_timer_skip(void *task)
{
	struct probed_timer *const timer = probed_timer_find(task);

	if (timer)
		timer->start = PROBED_TIMER_SKIPPED;
}

static __always_inline bool probed_timer_stop(void *task, struct probed_lap *lap)
{
	struct probed_timer *const timer = probed_timer_find(task);
	__u64 start;

	lap->end = 0;
	if (!timer)
		return false;
	start = timer->start;
	timer->start = 0;
	if (start == PROBED_TIMER_SKIPPED)
		return false;
	if (!probed_counting()) {
		if (start && start < probed_shared.successor_since)
			probed_lose(PROBED_LOST_RELOAD);
		return false;
	}
	if (!start) {
		if (probed_selects(task))
			probed_lose(PROBED_LOST_UNMATCHED);
		return false;
	}
	lap->end = bpf_ktime_get_ns();
	lap->ns = lap->end - start;
	lap->data = timer->data;
	if ((__s64)lap->ns >= 0)
		return true;
	probed_lose(PROBED_LOST_CLOCK);
	return false;
}

/*
 * Loaded only with PROBED_TIMES_TASKS. The tracepoint fires before the task's address can be
 * reused.
 */
SEC("tp_btf/sched_process_free")
int BPF_PROG(probed_free, void *task)
{
	struct probed_timer_slot *const slot = probed_timer_find_slot(task);

	if (slot) {
		slot->timer = (struct probed_timer){ 0 };
		probed_table_remove(PROBED_TIMER_TABLE, &slot->header, probed_address(task));
	}
	return 0;
}

#endif
