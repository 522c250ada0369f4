/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Measures how long a task's cgroup or an ancestor was throttled by its CPU quota, on cgroup v1 and
 * v2.
 */
#ifndef BPF_COMMON_QUOTA_H
#define BPF_COMMON_QUOTA_H

#include "kernel_types.h"

#define FIRST_FAIR_PRIORITY 100
#define NO_QUOTA (~0ULL)

static __always_inline bool kernel_has_quotas(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttled_clock_pelt_time);
}

/* Returns the address of the task's cfs_rq, or 0 if no quota can apply to the task. */
static __always_inline __u64 quota_get_cfs_rq(const void *task)
{
	const struct task_struct___scheduler *const t = task;

	return kernel_has_quotas() && t->prio >= FIRST_FAIR_PRIORITY ? probed_address(t->se.cfs_rq)
								     : 0;
}

/* Returns the address of the task's struct rq. */
static __always_inline __u64 quota_get_rq(const void *task)
{
	return kernel_has_quotas()
		       ? probed_address(
				 ((const struct task_struct___scheduler *)task)->se.cfs_rq->rq)
		       : 0;
}

/*
 * Returns the same cgroup's cfs_rq on `cpu`, whose struct rq is at `cpu_queue`, or 0 if not found.
 */
__noinline __u64 quota_find_cfs_rq_on_cpu(__u64 address, __u32 cpu, __u64 cpu_queue)
{
	const struct cfs_rq *const queue = (void *)address;
	const struct task_group___array *group;
	const struct cfs_rq *other = NULL;

	if (!kernel_has_quotas() || !queue)
		return 0;
	group = (void *)BPF_CORE_READ(queue, tg);
	if (bpf_core_field_exists(group->cfs_rq))
		bpf_probe_read_kernel(&other, sizeof(void *), BPF_CORE_READ(group, cfs_rq) + cpu);
	else if (cpu_queue)
		other = (void *)(address + (cpu_queue - (__u64)BPF_CORE_READ(queue, rq)));
	return BPF_CORE_READ(other, tg) == (void *)group ? (__u64)other : 0;
}

/* Returns the total throttled time of the cfs_rq at `address`. */
__noinline __u64 quota_get_throttled_ns(__u64 address)
{
	const struct cfs_rq *const queue = (void *)address;
	__u64 since;

	if (!kernel_has_quotas() || !queue)
		return 0;
	if (bpf_core_field_exists(queue->throttled_clock_self)) {
		since = BPF_CORE_READ(queue, throttled_clock_self);
		return BPF_CORE_READ(queue, throttled_clock_self_time) +
		       (since ? BPF_CORE_READ(queue, rq, clock) - since : 0);
	}
	if (!BPF_CORE_READ(queue, throttle_count))
		return BPF_CORE_READ(queue, throttled_clock_pelt_time);
	since = BPF_CORE_READ(queue, throttled_clock_pelt) +
		BPF_CORE_READ(queue, rq, lost_idle_time);
	return BPF_CORE_READ(queue, throttled_clock_pelt_time) +
	       BPF_CORE_READ(queue, rq, clock_pelt) - since;
}

/* Returns the throttled time of the task's cfs_rq, using direct loads if it was never throttled. */
static __always_inline __u64 quota_get_task_throttled_ns(const void *task)
{
	const struct cfs_rq *queue;

	if (!kernel_has_quotas())
		return 0;
	queue = ((const struct task_struct___scheduler *)task)->se.cfs_rq;
	if (!queue->throttle_count && !queue->throttled_clock_pelt_time &&
	    !(bpf_core_field_exists(queue->throttled_clock_self) &&
	      queue->throttled_clock_self_time))
		return 0;
	return quota_get_throttled_ns(quota_get_cfs_rq(task));
}

struct span {
	__u64 start, end;
};

/* Throttling ends at a quota refill. Returns the refill time within `wait`, or else `wait->end`. */
static __always_inline __u64 quota_find_refill_time(const struct cfs_rq *queue,
						    const struct span *wait)
{
	const struct task_group *group = BPF_CORE_READ(queue, tg);

	for (int level = 0; group && level < PROBED_CGROUP_DEPTH; level++) {
		const __u64 refill = BPF_CORE_READ(group, cfs_bandwidth.period_timer._softexpires) -
				     BPF_CORE_READ(group, cfs_bandwidth.period);

		if (BPF_CORE_READ(group, cfs_bandwidth.quota) != NO_QUOTA && refill > wait->start &&
		    refill <= wait->end)
			return refill;
		group = BPF_CORE_READ(group, parent);
	}
	return wait->end;
}

/* Narrows `span` to the `ns` nanoseconds during which the cfs_rq at `address` was throttled. */
__noinline int quota_narrow_span(__u64 address, __u64 ns, struct span *span)
{
	const struct cfs_rq *const queue = (void *)address;
	__u64 refill;

	if (!kernel_has_quotas() || !span)
		return 0;
	refill = quota_find_refill_time(queue, span);
	/*
	 * The PELT clock is slow on a CPU below its maximum frequency, but throttled_clock is not.
	 */
	if (!bpf_core_field_exists(queue->throttled_clock_self)) {
		const __u64 age =
			BPF_CORE_READ(queue, rq, clock) - BPF_CORE_READ(queue, throttled_clock);

		if (age <= span->end - span->start && age > span->end - refill + ns)
			ns = age - (span->end - refill);
	}
	if (ns >= span->end - span->start)
		return 0;
	if (refill - span->start > ns)
		span->start = refill - ns;
	span->end = span->start + ns;
	return 0;
}

#endif
