/* SPDX-License-Identifier: BSD-2-Clause */
/* The scheduler's fields that the bundled probes read. libbpf relocates their offsets. */
#ifndef BPF_COMMON_KERNEL_TYPES_H
#define BPF_COMMON_KERNEL_TYPES_H

#include <probed/bpf.h>

struct hrtimer {
	__s64 _softexpires;
} PROBED_KERNEL_TYPE;

struct cfs_bandwidth {
	__s64 period;
	__u64 quota;
	struct hrtimer period_timer;
} PROBED_KERNEL_TYPE;

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
} PROBED_KERNEL_TYPE;

/* On kernels where the group's queues are an array and not per-CPU data. */
struct task_group___array {
	struct cfs_rq **cfs_rq;
} PROBED_KERNEL_TYPE;

struct rq {
	__u64 clock;
	__u64 clock_pelt;
	unsigned long lost_idle_time;
} PROBED_KERNEL_TYPE;

/* A cgroup's queue on one CPU. Its throttled times also advance while an ancestor is throttled. */
struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
	int throttle_count;
	__u64 throttled_clock;
	__u64 throttled_clock_self, throttled_clock_self_time; /* since Linux 6.6 */
	__u64 throttled_clock_pelt, throttled_clock_pelt_time;
} PROBED_KERNEL_TYPE;

struct sched_entity {
	struct cfs_rq *cfs_rq;
} PROBED_KERNEL_TYPE;

struct sched_info {
	unsigned long long run_delay, last_queued;
} PROBED_KERNEL_TYPE;

struct task_struct___scheduler {
	int prio;
	struct sched_entity se;
	struct sched_info sched_info;
} PROBED_KERNEL_TYPE;

#endif
