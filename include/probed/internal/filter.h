/* SPDX-License-Identifier: BSD-2-Clause */
/* Task identity, and the filters `pid`, `children`, `comm` and `cgroup`. */
#ifndef PROBED_INTERNAL_FILTER_H
#define PROBED_INTERNAL_FILTER_H

#include <probed/internal/cgroup.h>

#define PROBED_MAX_PID_LEVEL 32

/*
 * Maps a process id in the initial namespace to the tag of the last descendant of `pid` that had
 * that id. A plain flag would be inherited by an unrelated process if the kernel did not report its
 * fork.
 */
PROBED_ARRAY(probed_children, __u16[PROBED_TAGS_PER_WORD]);

/*
 * Returns the number of the struct pid at `address` in the daemon's PID namespace, or 0 if it has
 * none there.
 */
__noinline __u32 probed_translate_pid(__u64 address)
{
	const struct pid___probed *const pid = (void *)address;
	const __u32 deepest = BPF_CORE_READ(pid, level);
	const char *numbers = (const char *)&pid->numbers;

	for (__u32 level = 1; level <= deepest && level <= PROBED_MAX_PID_LEVEL; level++) {
		const struct upid___probed *const upid =
			(void *)(numbers + (__u64)level * bpf_core_type_size(struct upid___probed));

		if (BPF_CORE_READ(upid, ns, ns.inum) == probed_settings.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

static __always_inline __u32 probed_pid(const void *task)
{
	probed_task_t *const t = task;

	if (probed_settings.pid_namespace)
		return probed_translate_pid(probed_address(t->group_leader->thread_pid));
	return t->tgid;
}

static __always_inline __u32 probed_tid(const void *task)
{
	probed_task_t *const t = task;

	if (probed_settings.pid_namespace)
		return probed_translate_pid(probed_address(t->thread_pid));
	return t->pid;
}

static __always_inline __u64 probed_thread_name(const void *task, int word)
{
	return ((const __u64 *)((probed_task_t *)task)->comm)[word];
}

static __always_inline __u64 probed_comm(const void *task, int word)
{
	return probed_thread_name(((probed_task_t *)task)->group_leader, word);
}

static __always_inline __u16 *probed_get_child_slot(probed_task_t *task)
{
	const __u32 id = task->tgid;
	__u16 *const word = probed_at(&probed_children, id / PROBED_TAGS_PER_WORD);

	return word ? word + id % PROBED_TAGS_PER_WORD : NULL;
}

/* Returns a nonzero hash of the process's start time, which exec preserves. */
static __always_inline __u16 probed_compute_child_tag(probed_task_t *task)
{
	return task->group_leader->start_time * PROBED_GOLDEN >> 48 | 1;
}

static __always_inline bool probed_pid_matches(probed_task_t *task)
{
	const __u16 *tag;

	if (probed_pid(task) == probed_settings.pid && !probed_shared.pid_reused)
		return true;
	if (!probed_settings.children)
		return false;
	tag = probed_get_child_slot(task);
	return tag && *tag && *tag == probed_compute_child_tag(task);
}

/* Compares through `comm_mask`, because older kernels leave stale bytes after the NUL. */
static __always_inline bool probed_comm_matches(const void *task)
{
	return (probed_comm(task, 0) & probed_settings.comm_mask[0]) == probed_settings.comm[0] &&
	       (probed_comm(task, 1) & probed_settings.comm_mask[1]) == probed_settings.comm[1];
}

/* Applies `pid` and `comm`. */
static __always_inline bool probed_task_matches(const void *task)
{
	return (!probed_settings.pid || probed_pid_matches(task)) &&
	       (!probed_settings.comm_mask[0] || probed_comm_matches(task));
}

static __always_inline bool probed_selects(const void *task)
{
	/*
	 * The verifier removes the branch of a disabled filter but not its load, so test one flag
	 * first.
	 */
	if (!probed_settings.filtered)
		return true;
	if (!probed_task_matches(task))
		return false;
	return !probed_settings.has_cgroup_filter ||
	       probed_cgroup_look_up(task) & PROBED_CGROUP_MATCHES;
}

static __always_inline bool probed_accepts(const void *task)
{
	return probed_selects(task) && probed_counting();
}

/* Fills in the members of `subject` that `by` selects, except `cgroup`. */
static __always_inline void probed_fill_subject(union probed_subject *subject, const void *task,
						__u32 by)
{
	*subject = (union probed_subject){ .words = { 0 } };
	if (by & PROBED_BY_CPU)
		subject->cpu = bpf_get_smp_processor_id();
	if (!task)
		return;
	if (by & PROBED_BY_NAMES) {
		subject->comm[0] = probed_comm(task, 0);
		subject->comm[1] = probed_comm(task, 1);
	}
	/* Store `pid` and `tid` as one word, so that the following load can be forwarded. */
	if (by & PROBED_BY_THREAD) {
		subject->words[0] = probed_pid(task) | (__u64)probed_tid(task) << 32;
		subject->thread[0] = probed_thread_name(task, 0);
		subject->thread[1] = probed_thread_name(task, 1);
	} else if (by & PROBED_BY_PROCESS) {
		subject->words[0] = probed_pid(task);
	}
}

/* Loaded only if the `pid` option is set. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(probed_fork, probed_task_t *parent, probed_task_t *child)
{
	__u16 *const tag = probed_get_child_slot(child);

	if (child->pid != child->tgid)
		return 0;
	if (probed_pid(child) == probed_settings.pid)
		probed_shared.pid_reused = true;
	if (tag && probed_settings.children)
		*tag = probed_pid_matches(parent) ? probed_compute_child_tag(child) : 0;
	return 0;
}

#endif
