/* SPDX-License-Identifier: BSD-2-Clause */
/* A pass over all threads, for the waits that began before the probe or have yet to end. */
#ifndef BPF_BURSTS_SCAN_H
#define BPF_BURSTS_SCAN_H

#include "threads.h"

/* A scan leaves a younger wait to the hooks, with which it would race. */
#define STUCK_NS (100 * MS)

PROBED_ARRAY(scan, struct scan);

/* Opens the account of a thread that has not run since the probe began. */
static __always_inline void meet_thread(void *task)
{
	struct thread *const thread = adopt_thread(task);

	if (!thread || probed_task_is_running(task))
		return;
	thread->unproven = true;
	leave_cpu(thread, task, probed_task_state(task), thread->start);
	thread->unproven = false;
}

static __noinline void take_stack_of(void *task, const struct part *part)
{
	probed_stack_of(task, BURST_STACKS, part->ns, REASON_LABELS(part->reason));
}

/* A wait that never ends must be reported too. */
static __always_inline void catch_up(struct thread *thread, void *task, __u64 stopped_at)
{
	const __u64 now = stopped_at ?: bpf_ktime_get_ns();
	const __u32 phase = thread->phase;

	if (!stopped_at && (phase == RUNNING || elapsed(thread->since, now) < STUCK_NS))
		return;
	probed_subject_of(&thread->subject, task);
	if (phase != RUNNING)
		book_wait(thread, task, now, true);
	if (phase == IDLE)
		return;
	if (thread->blocked.ns) {
		settle_syscall(thread, task, now);
		if (thread->settled.ns >= STUCK_NS && may_take_stack(&thread->settled))
			take_stack_of(task, &thread->settled);
	}
	end_burst(thread, task, now);
	begin_burst(thread);
}

SEC("iter/task")
int on_scan(struct bpf_iter__task___probed *ctx)
{
	const struct scan *const pass = probed_at(&scan, 0);
	void *const task = ctx->task;
	struct thread *thread;

	if (!pass || !task || !probed_has_user_stack(task) || !probed_selects(task))
		return 0;
	thread = bpf_task_storage_get(&threads, task, NULL, 0);
	if (!thread)
		meet_thread(task);
	if (pass->first) {
		probed_stack_expect(task);
	} else if (thread && thread->phase != GONE) {
		catch_up(thread, task, pass->stopped_at);
		count_thread(task);
	}
	return 0;
}

#endif
