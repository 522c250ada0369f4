/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Attributes a run-queue wait to the processes that ran during it. Each CPU keeps a ring of recent
 * run intervals, which is matched against a wait when the wait ends or the task migrates. All of
 * this code runs under the CPU's run-queue lock.
 */
#ifndef BPF_RUNQ_BLAME_H
#define BPF_RUNQ_BLAME_H

#include "common/quota.h"
#include "runq.h"

#define RUN_INTERVALS 1024

/* Indexes into a timer's `data`. */
enum {
	UNATTRIBUTED_SINCE,
	THROTTLED_BEFORE
};
#define THROTTLED_UNKNOWN (~0ULL)

struct process_identity {
	__u64 tgid; /* 0 for the idle task */
	__u64 comm[2];
	__u64 cgroup;
};

/* Not const, because the verifier only passes writable memory to a global function. */
static struct process_identity no_process;

/* One process's time on a CPU. It ends at the next interval's `since`. */
struct run_interval {
	__u64 since;
	struct process_identity process;
};

/* The state of one wait's attribution, which proceeds from the wait's end to its start. */
struct wait_attribution {
	union probed_subject subject;
	struct process_identity waiter;
	struct span wait, throttled;
};

struct history {
	__u64 count; /* intervals since load; the last has not ended */
	__u64 cpu_queue;
	struct wait_attribution attribution; /* kept off the 512-byte BPF stack */
	struct run_interval intervals[RUN_INTERVALS];
};

/* One entry per CPU. It is not a per-CPU map, because a migration accesses another CPU's entry. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct history);
} histories SEC(".maps");

static __always_inline struct run_interval *get_interval(struct history *history, __u64 index)
{
	barrier_var(index);
	return &history->intervals[index % RUN_INTERVALS];
}

static __always_inline void get_identity(struct process_identity *process, const void *task)
{
	process->tgid = ((probed_task_t *)task)->tgid;
	process->comm[0] = probed_comm(task, 0);
	process->comm[1] = probed_comm(task, 1);
	process->cgroup = probed_cgroup(task);
}

/* Updates the current interval, because `task` may have called exec or started before the probe. */
static __always_inline void blame_record_prev(struct history *history, const void *task)
{
	if (!history->count) {
		history->count = 1;
		history->cpu_queue = quota_get_rq(task);
	}
	get_identity(&get_interval(history, history->count - 1)->process, task);
}

static __always_inline void blame_record_next(struct history *history, const void *task, __u64 now)
{
	const struct process_identity *const last =
		&get_interval(history, history->count - 1)->process;
	struct process_identity next;

	get_identity(&next, task);
	if (last->tgid != next.tgid || last->cgroup != next.cgroup)
		*get_interval(history, history->count++) = (struct run_interval){ now, next };
}

static __always_inline __u64 compute_overlap(const struct span *span, __u64 start, __u64 end)
{
	start = start > span->start ? start : span->start;
	end = end < span->end ? end : span->end;
	return end > start ? end - start : 0;
}

__noinline int blame_add_time(const struct wait_attribution *attribution, __u32 cause,
			      const struct process_identity *process, __u64 ns)
{
	if (attribution && process && ns)
		probed_count_for(RUNQ_BLAME, &attribution->subject, ns, cause, process->comm[0],
				 process->comm[1], process->cgroup);
	return 0;
}

/* Moves the wait's end back to `since`. Returns the unthrottled part of the removed time. */
static __always_inline __u64 rewind_wait(struct wait_attribution *attribution, __u64 since)
{
	const __u64 end = attribution->wait.end;
	const __u64 ns = compute_overlap(&attribution->wait, since, end);

	attribution->wait.end -= ns;
	return ns - compute_overlap(&attribution->throttled, end - ns, end);
}

/*
 * Attributes the interval that is `age` entries old. Returns whether to continue with an older one.
 */
__noinline int blame_attribute_interval(struct wait_attribution *attribution, __u32 cpu, __u64 age)
{
	struct history *const history = probed_at(&histories, cpu);
	const struct run_interval *interval;
	__u64 ns;

	if (!attribution || !history || age >= history->count)
		return false;
	interval = get_interval(history, history->count - 1 - age);
	ns = rewind_wait(attribution, interval->since);
	if (!interval->process.tgid)
		blame_add_time(attribution, BLAME_IDLE, &no_process, ns);
	else
		blame_add_time(attribution,
			       interval->process.tgid == attribution->waiter.tgid ? BLAME_SELF
										  : BLAME_NEIGHBOUR,
			       &interval->process, ns);
	return attribution->wait.end > attribution->wait.start;
}

#define INTERVALS_PER_CALL 32

/* The verifier checks two short loops much faster than one long loop. */
__noinline int blame_attribute_intervals(struct wait_attribution *attribution, __u32 cpu, __u64 age)
{
	for (__u32 i = 0; i < INTERVALS_PER_CALL; i++)
		if (!blame_attribute_interval(attribution, cpu, age + i))
			return false;
	return true;
}

/* Attributes the time that `task` has waited on `cpu` since blame_begin_wait(). */
static __always_inline void blame_attribute_wait(const void *task, __u64 *timer_data, __u32 cpu,
						 __u64 now)
{
	const __s64 throttled = quota_get_task_throttled_ns(task) - timer_data[THROTTLED_BEFORE];
	struct history *const history = probed_at(&histories, cpu);
	struct wait_attribution *attribution;

	if (!history)
		return;
	attribution = &history->attribution;
	attribution->wait = (struct span){ timer_data[UNATTRIBUTED_SINCE], now };
	attribution->throttled = (struct span){ 0 };
	probed_subject_of(&attribution->subject, task);
	attribution->waiter.tgid = ((probed_task_t *)task)->tgid;
	if (timer_data[THROTTLED_BEFORE] != THROTTLED_UNKNOWN && throttled > 0) {
		attribution->throttled = attribution->wait;
		get_identity(&attribution->waiter, task);
		quota_narrow_span(quota_get_cfs_rq(task), throttled, &attribution->throttled);
		blame_add_time(attribution, BLAME_QUOTA, &attribution->waiter,
			       attribution->throttled.end - attribution->throttled.start);
	}
	for (__u32 age = 0; age < RUN_INTERVALS && blame_attribute_intervals(attribution, cpu, age);
	     age += INTERVALS_PER_CALL)
		;
	if (attribution->wait.end > attribution->wait.start)
		blame_add_time(attribution, BLAME_UNKNOWN, &no_process,
			       rewind_wait(attribution, 0));
}

/* Call when a wait begins, and when it moves to another run queue. */
static __always_inline void blame_begin_wait(__u64 *timer_data, __u64 throttled_ns, __u64 now)
{
	timer_data[UNATTRIBUTED_SINCE] = now;
	timer_data[THROTTLED_BEFORE] = throttled_ns;
}

#endif
