/* SPDX-License-Identifier: BSD-2-Clause */
/* Why a task is off its CPU, and how long it has waited for one. */
#ifndef BPF_COMMON_SCHEDULER_H
#define BPF_COMMON_SCHEDULER_H

#include "kernel_types.h"

#define TASK_DEAD 0x80
#define TASK_WAKING 0x200

extern const int LINUX_KERNEL_VERSION __kconfig;

/*
 * Returns the state in which `prev` leaves its CPU: 0 if it stays on the run queue, and otherwise
 * the TASK_* bits of its sleep. `arguments` is the context of a sched_switch program.
 *
 * A task that another CPU is already waking has TASK_WAKING. It is off the run queue until its
 * sched_wakeup, so it counts as asleep. Since Linux 5.18 the fourth argument has its earlier state.
 */
static __always_inline __u32 get_switch_state(const __u64 *arguments, bool is_preempted,
					      const void *prev)
{
	const __u32 state = is_preempted ? 0 : probed_task_state(prev);

	if (state == TASK_WAKING && LINUX_KERNEL_VERSION >= KERNEL_VERSION(5, 18, 0))
		return (__u32)arguments[3] ?: state;
	return state;
}

static __always_inline bool is_dead(const void *task)
{
	return probed_task_state(task) & TASK_DEAD;
}

static __always_inline bool has_run_delay(void)
{
	return bpf_core_field_exists(((struct task_struct___scheduler *)0)->sched_info.run_delay);
}

/* Returns the kernel's sum of the task's finished run-queue waits. */
static __always_inline __u64 get_run_delay(const void *task)
{
	const struct task_struct___scheduler *const t = task;

	return has_run_delay() ? t->sched_info.run_delay : 0;
}

/* Returns the length of the task's unfinished run-queue wait. The clock may be a tick behind. */
static __always_inline __u64 get_current_run_delay(const void *task)
{
	const struct task_struct___scheduler *const t = task;
	__s64 delay;

	if (!has_run_delay() || !bpf_core_field_exists(t->se.cfs_rq))
		return 0;
	delay = t->sched_info.last_queued;
	if (delay)
		delay = t->se.cfs_rq->rq->clock - delay;
	return delay > 0 ? delay : 0;
}

#endif
