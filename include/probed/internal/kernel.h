/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Partial views of the kernel types that the SDK reads. libbpf relocates the offsets at load time.
 */
#ifndef PROBED_INTERNAL_KERNEL_H
#define PROBED_INTERNAL_KERNEL_H

#include <probed/bpf/map.h>

struct kernfs_node___probed {
	const char *name;
	__u64 id;
} PROBED_KERNEL_TYPE;

struct cgroup_subsys_state___probed {
	struct cgroup___probed *cgroup;
	struct cgroup_subsys_state___probed *parent;
} PROBED_KERNEL_TYPE;

struct cgroup_root___probed {
	int hierarchy_id;
} PROBED_KERNEL_TYPE;

struct cgroup___probed {
	struct cgroup_root___probed *root;
	struct cgroup_subsys_state___probed self;
	struct kernfs_node___probed *kn;
	int level;
} PROBED_KERNEL_TYPE;

struct css_set___probed {
	struct cgroup___probed *dfl_cgrp;
} PROBED_KERNEL_TYPE;

struct task_group___probed {
	struct cgroup_subsys_state___probed css;
} PROBED_KERNEL_TYPE;

struct ns_common___probed {
	unsigned int inum;
} PROBED_KERNEL_TYPE;

struct pid_namespace___probed {
	struct ns_common___probed ns;
} PROBED_KERNEL_TYPE;

struct upid___probed {
	int nr;
	struct pid_namespace___probed *ns;
} PROBED_KERNEL_TYPE;

struct pid___probed {
	unsigned int level;
	struct upid___probed numbers[1];
} PROBED_KERNEL_TYPE;

struct thread_info___probed {
	unsigned long flags;
	__u32 status;
	__u32 cpu;
} PROBED_KERNEL_TYPE;

struct rq___probed {
	unsigned int nr_pinned;
} PROBED_KERNEL_TYPE;

struct cfs_rq___probed {
	struct rq___probed *rq;
} PROBED_KERNEL_TYPE;

struct sched_entity___probed {
	struct cfs_rq___probed *cfs_rq;
} PROBED_KERNEL_TYPE;

struct task_struct___probed {
	struct thread_info___probed thread_info;
	unsigned int __state;
	int on_cpu; /* the size depends on the kernel */
	__u32 cpu;  /* before Linux 5.16 */
	struct sched_entity___probed se;
	int pid, tgid;
	__u64 start_time;
	struct task_struct___probed *group_leader;
	struct pid___probed *thread_pid;
	struct css_set___probed *cgroups;
	struct task_group___probed *sched_task_group;
	char comm[16];
} PROBED_KERNEL_TYPE;

static __always_inline void *probed_current(void)
{
	return bpf_get_current_task_btf();
}

static __always_inline bool probed_is_idle(const void *task)
{
	return ((probed_task_t *)task)->pid == 0;
}

static __always_inline __u32 probed_task_state(const void *task)
{
	return ((probed_task_t *)task)->__state;
}

static __always_inline bool probed_state_is_uninterruptible(__u32 state)
{
	const __u32 uninterruptible = 0x2, no_load = 0x400, rtlock_wait = 0x1000;

	/* An idle kernel thread has the `uninterruptible` bit together with `no_load`. */
	return state & rtlock_wait || (state & (uninterruptible | no_load)) == uninterruptible;
}

static __always_inline bool probed_task_is_running(const void *task)
{
	probed_task_t *const t = task;
	__u64 offset;

	if (!bpf_core_field_exists(t->on_cpu))
		return false;
	/* Read only the first byte. A direct field load would make libbpf require a fixed size. */
	offset = bpf_core_field_offset(t->on_cpu);
	barrier_var(offset);
	return ((const __u8 *)t)[offset];
}

static __always_inline __u32 probed_task_cpu(const void *task)
{
	probed_task_t *const t = task;

	return bpf_core_field_exists(t->cpu) ? t->cpu : t->thread_info.cpu;
}

static __always_inline bool probed_may_have_skipped(const void *prev)
{
	probed_task_t *const t = prev;

	/* Such kernels pin each task that is inside a program, including the caller. */
	return bpf_core_field_exists(t->se.cfs_rq) &&
	       bpf_core_field_exists(t->se.cfs_rq->rq->nr_pinned) &&
	       t->se.cfs_rq->rq->nr_pinned > 1;
}

#endif
