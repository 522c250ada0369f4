// SPDX-License-Identifier: BSD-2-Clause
/*
 * Every hook holds the waiting task's run-queue lock, which serializes access to the task's timer.
 */
#include "blame.h"
#include "common/scheduler.h"

static __always_inline void begin_wait(const void *task, struct probed_timer *timer, __u64 now)
{
	timer->start = now;
	if (probed_metric_on(RUNQ_BLAME))
		blame_begin_wait(timer->data, quota_get_task_throttled_ns(task), now);
}

static __always_inline int record_wakeup(void *task)
{
	struct probed_timer *const timer = probed_timer(task);

	/*
	 * A woken task may not have slept yet: it may still be running, or waiting after a
	 * preemption.
	 */
	if (timer && !timer->start && !probed_task_is_running(task))
		begin_wait(task, timer, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, void *task)
{
	return record_wakeup(task);
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_wakeup_new, void *task)
{
	return record_wakeup(task);
}

static __always_inline void record_switch_out(void *task, bool runnable, __u64 now)
{
	struct probed_timer *const waiting = runnable ? probed_timer(task) : NULL;
	struct probed_timer *const timer = waiting ?: probed_timer_find(task);

	if (!timer)
		return;
	/* A running timer means that the kernel did not report the switch to `task`. */
	if (timer->start && probed_counting())
		probed_lose(PROBED_LOST_UNMATCHED);
	if (waiting)
		begin_wait(task, timer, now ?: bpf_ktime_get_ns());
	else
		timer->start = 0;
}

/* Idle tasks get no timer. */
static __always_inline bool stays_runnable(const __u64 *arguments, bool preempt, const void *prev)
{
	return !get_switch_state(arguments, preempt, prev) && !probed_is_idle(prev);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(runq_switch, bool preempt, void *prev, void *next)
{
	struct probed_lap lap = { 0 };

	if (probed_timer_stop(next, &lap))
		probed_observe(RUNQ_WAIT, next, lap.ns);
	record_switch_out(prev, stays_runnable(ctx, preempt, prev), lap.end);
	return 0;
}

/* Not inlined, so that its stack frame does not add to that of the `blame` calls. */
static __noinline void record_wait(const void *task, __u64 ns)
{
	probed_observe(RUNQ_WAIT, task, ns);
}

/* Replaces runq_switch if `blame` is set. */
SEC("tp_btf/sched_switch")
int BPF_PROG(blame_switch, bool preempt, void *prev, void *next)
{
	const __u32 cpu = bpf_get_smp_processor_id();
	struct history *const history = probed_at(&histories, cpu);
	struct probed_lap lap = { 0 };

	if (!history)
		return 0;
	blame_record_prev(history, prev);
	if (probed_timer_stop(next, &lap)) {
		record_wait(next, lap.ns);
		blame_attribute_wait(next, lap.data, cpu, lap.end);
	}
	lap.end = lap.end ?: bpf_ktime_get_ns();
	blame_record_next(history, next, lap.end);
	record_switch_out(prev, stays_runnable(ctx, preempt, prev), lap.end);
	return 0;
}

/* Loaded only with `blame`. A task that migrates during its wakeup has no running timer yet. */
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(blame_migrate, void *task, int destination)
{
	struct probed_timer *const timer = probed_timer_find(task);
	const struct history *const destination_history = probed_at(&histories, destination);
	__u64 now, queue;

	if (!timer || !timer->start || !destination_history)
		return 0;
	now = bpf_ktime_get_ns();
	if (probed_counting())
		blame_attribute_wait(task, timer->data, probed_task_cpu(task), now);
	queue = quota_find_cfs_rq_on_cpu(quota_get_cfs_rq(task), destination,
					 destination_history->cpu_queue);
	blame_begin_wait(timer->data, queue ? quota_get_throttled_ns(queue) : THROTTLED_UNKNOWN,
			 now);
	return 0;
}

SEC("iter/task")
int runq_scan(struct bpf_iter__task___probed *ctx)
{
	void *const task = ctx->task;
	const struct probed_timer *const timer = task ? probed_timer_find(task) : NULL;

	if (timer && !probed_task_is_running(task))
		probed_in_flight(RUNQ_IN_FLIGHT_SLOW, task, timer->start);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
