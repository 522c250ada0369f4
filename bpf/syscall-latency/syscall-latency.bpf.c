// SPDX-License-Identifier: BSD-2-Clause
#include "common/scheduler.h"
#include "common/syscall_classic.h"

#include <probed/bpf.h>

enum {
	SYSCALL_LATENCY,
	SYSCALL_ERRORS,
	SYSCALL_IN_FLIGHT_SLOW,
};

const volatile struct probed_syscall_set syscalls;

static __always_inline void record_entry(long id)
{
	void *const task = probed_current();
	const __u32 syscall = probed_syscall(task, id);
	struct probed_timer *timer;

	if (!probed_syscall_in(&syscalls, syscall)) {
		probed_timer_skip(task);
		return;
	}
	/*
	 * Save the syscall number, because sigreturn and exec overwrite the register before
	 * sys_exit.
	 */
	timer = probed_timer_start(task);
	if (timer)
		timer->data[0] = syscall;
}

static __always_inline void record_exit(long result)
{
	void *const task = probed_current();
	struct probed_lap lap;
	__u32 syscall, error;

	if (!probed_timer_stop(task, &lap))
		return;
	syscall = lap.data[0];
	probed_observe(SYSCALL_LATENCY, task, lap.ns, syscall);
	error = probed_syscall_errno(syscall, result);
	if (error)
		probed_count(SYSCALL_ERRORS, task, 1, syscall, error);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(syscall_enter, void *regs, long id)
{
	record_entry(id);
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(syscall_exit, void *regs, long result)
{
	record_exit(result);
	return 0;
}

SEC("tracepoint/raw_syscalls/sys_enter")
int enter_classic(const struct syscall_event *event)
{
	record_entry(event->id);
	return KEEP_EVENT;
}

SEC("tracepoint/raw_syscalls/sys_exit")
int exit_classic(const struct syscall_event *event)
{
	record_exit(event->result);
	return KEEP_EVENT;
}

/*
 * Loaded only on kernels where a task that is preempted in a program makes other tasks on its CPU
 * skip that program. A skipped exit followed by a skipped entry would merge two calls. The task
 * must be switched out before it can run the exit program again, so this program discards its
 * current call.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(discard_on_skip, bool preempt, void *prev)
{
	struct probed_timer *const timer =
		probed_may_have_skipped(prev) ? probed_timer_find(prev) : NULL;

	if (timer && timer->start > PROBED_TIMER_SKIPPED) {
		timer->start = PROBED_TIMER_SKIPPED;
		probed_lose(PROBED_LOST_UNMATCHED);
	}
	return 0;
}

/* The timer of a task that called exit() keeps running until the task is freed. */
SEC("iter/task")
int syscall_scan(struct bpf_iter__task___probed *ctx)
{
	void *const task = ctx->task;
	const struct probed_timer *const timer = task ? probed_timer_find(task) : NULL;

	if (timer && !is_dead(task))
		probed_in_flight(SYSCALL_IN_FLIGHT_SLOW, task, timer->start, timer->data[0]);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
