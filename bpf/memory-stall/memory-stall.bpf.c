// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reclaim and compaction have a tracepoint at each end, and run with PF_MEMALLOC, so they do not
 * nest. The two throttling sleeps have none: a tracepoint before each marks the task, and
 * sched_switch times the sleep if one follows.
 */
#include "memory-stall.h"

#include <probed/bpf.h>

#define TASK_KILLABLE 0x102

struct reclaim_state {
} PROBED_KERNEL_TYPE;

struct scan_control {
	unsigned int proactive : 1;
	struct reclaim_state reclaim_state;
} PROBED_KERNEL_TYPE;

struct compact_control {
	bool direct_compaction;
} PROBED_KERNEL_TYPE;

struct task_struct___stall {
	unsigned int in_iowait : 1;
	unsigned int in_memstall : 1; /* set only while PSI is enabled */
	unsigned long nvcsw, nivcsw;
	struct reclaim_state *reclaim_state;
} PROBED_KERNEL_TYPE;

/* The per-task state, stored in a timer's `data`. */
struct stall {
	__u64 kind;
	/* The task's nvcsw during the throttling sleep that may follow, or 0. */
	__u64 expected_nvcsw;
	/* The task's context switch count during a timed sleep, or 0. */
	__u64 sleep_switch_count;
};

/* The tasks in a timed sleep. While it is 0, sched_switch looks up no timer for `next`. */
__u64 sleeping_task_count;

static __always_inline struct stall *get_stall(struct probed_timer *timer)
{
	return timer ? (struct stall *)timer->data : NULL;
}

static __always_inline int begin_stall(enum stall_kind kind)
{
	struct stall *const stall = get_stall(probed_timer_start(probed_current()));

	if (stall) {
		stall->kind = kind;
		stall->expected_nvcsw = 0;
	}
	return 0;
}

static __always_inline int end_stall(void *task)
{
	struct probed_lap lap;

	if (probed_timer_stop(task, &lap))
		probed_observe(MEMORY_STALL, task, lap.ns, ((struct stall *)lap.data)->kind);
	return 0;
}

static __always_inline int expect_sleep(enum stall_kind kind)
{
	struct task_struct___stall *const task = probed_current();
	struct stall *const stall = get_stall(probed_timer(task));

	if (stall) {
		stall->kind = kind;
		stall->expected_nvcsw = task->nvcsw + 1;
	}
	return 0;
}

/* The arguments of the reclaim tracepoints differ between kernels, so none is used. */
SEC("tp_btf/mm_vmscan_direct_reclaim_begin")
int on_direct_reclaim_begin(void *context)
{
	return begin_stall(STALL_DIRECT_RECLAIM);
}

SEC("tp_btf/mm_vmscan_direct_reclaim_end")
int on_direct_reclaim_end(void *context)
{
	return end_stall(probed_current());
}

/* Direct reclaim under vm.zone_reclaim_mode. */
SEC("tp_btf/mm_vmscan_node_reclaim_begin")
int on_node_reclaim_begin(void *context)
{
	return begin_stall(STALL_DIRECT_RECLAIM);
}

SEC("tp_btf/mm_vmscan_node_reclaim_end")
int on_node_reclaim_end(void *context)
{
	return end_stall(probed_current());
}

/* Whether the current reclaim is a write to memory.reclaim, which delays no allocation. */
static __always_inline bool is_reclaim_proactive(void)
{
	const struct task_struct___stall *const task = probed_current();
	const struct scan_control *control = NULL;

	if (!bpf_core_field_exists(control->proactive))
		return false;
	control = (void *)(probed_address(task->reclaim_state) -
			   bpf_core_field_offset(control->reclaim_state));
	return BPF_CORE_READ_BITFIELD_PROBED(control, proactive);
}

SEC("tp_btf/mm_vmscan_memcg_reclaim_begin")
int on_cgroup_reclaim_begin(void *context)
{
	if (!is_reclaim_proactive())
		return begin_stall(STALL_CGROUP_RECLAIM);
	probed_timer_skip(probed_current());
	return 0;
}

/* If the cgroup is still above memory.high, the task sleeps next. */
SEC("tp_btf/mm_vmscan_memcg_reclaim_end")
int on_cgroup_reclaim_end(void *context)
{
	end_stall(probed_current());
	return expect_sleep(STALL_CGROUP_RECLAIM);
}

/* direct_compaction is false in kcompactd and for vm.compact_memory. */
SEC("tp_btf/mm_compaction_begin")
int BPF_PROG(on_compaction_begin, const struct compact_control *control)
{
	return control->direct_compaction ? begin_stall(STALL_COMPACTION) : 0;
}

SEC("tp_btf/mm_compaction_end")
int BPF_PROG(on_compaction_end, const struct compact_control *control)
{
	return control->direct_compaction ? end_stall(probed_current()) : 0;
}

/* Linux 6.15 replaced five arguments before `pause` with a pointer to this type. */
struct dirty_throttle_control___traced {
	unsigned long limit;
} PROBED_KERNEL_TYPE;

/* Also fires, with a `pause` of 0 or less, for a task that does not sleep. */
SEC("tp_btf/balance_dirty_pages")
int on_dirty_pause(const __s64 *arguments)
{
	__s64 pause;

	if (bpf_core_field_exists(struct dirty_throttle_control___traced, limit)) {
		pause = arguments[6];
		barrier_var(pause); /* keeps both context offsets constant */
	} else {
		pause = arguments[10];
	}
	return pause > 0 ? expect_sleep(STALL_DIRTY_THROTTLE) : 0;
}

static __always_inline bool is_throttling_sleep(const struct task_struct___stall *task,
						const struct stall *stall)
{
	const bool in_iowait = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);

	if (stall->expected_nvcsw != task->nvcsw)
		return false;
	if (stall->kind == STALL_DIRTY_THROTTLE)
		return in_iowait;
	return !in_iowait && bpf_core_field_exists(task->in_memstall) &&
	       BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall);
}

static __always_inline void begin_sleep(struct task_struct___stall *task)
{
	struct stall *const stall = get_stall(probed_timer_find(task));

	if (!stall || !is_throttling_sleep(task, stall) || !probed_timer_start(task))
		return;
	if (stall->sleep_switch_count)
		probed_lose(PROBED_LOST_UNMATCHED);
	else
		__sync_fetch_and_add(&sleeping_task_count, 1);
	stall->sleep_switch_count = task->nvcsw + task->nivcsw;
}

static __always_inline void end_sleep(struct task_struct___stall *task)
{
	struct stall *const stall = get_stall(probed_timer_find(task));

	if (!stall || !stall->sleep_switch_count)
		return;
	/* A different count means that the switch which ended the sleep was missed. */
	if (stall->sleep_switch_count == task->nvcsw + task->nivcsw)
		end_stall(task);
	else
		probed_lose(PROBED_LOST_UNMATCHED);
	stall->sleep_switch_count = 0;
	__sync_fetch_and_add(&sleeping_task_count, -1);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, void *prev, void *next)
{
	if (probed_task_state(prev) == TASK_KILLABLE && !preempt)
		begin_sleep(prev);
	if (!probed_events_have_stacks() && PROBED_ONCE(sleeping_task_count))
		end_sleep(next);
	return 0;
}

/* With `stacks`, a sleep ends in the task itself, whose user stack is then readable. */
static __always_inline int resume_task(void)
{
	if (PROBED_ONCE(sleeping_task_count))
		end_sleep(probed_current());
	return 0;
}

SEC("tp_btf/sched_exit_tp")
int on_resume(void *context)
{
	return resume_task();
}

SEC("kprobe")
int on_finish_switch(void *context)
{
	return resume_task();
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
