/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding a thread's account, and the steps that both the hooks and the scan take with it. */
#ifndef BPF_BURSTS_THREADS_H
#define BPF_BURSTS_THREADS_H

#include "common/quota.h"
#include "waits.h"

/* Stacks are for what is slow. Each cause may take 200 a second, and 100 at once. */
#define STACK_MIN_WAIT_NS (20 * US)
#define STACK_MIN_CPU_NS (500 * US)
#define STACK_COST_NS (5 * MS)
#define STACK_CREDIT_NS (500 * MS)

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

__u64 stacks_spent_until[2 * CAUSES];

static __always_inline struct thread *find_thread(void *task)
{
	return probed_attached() ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;
}

/* Never called under a run queue's lock, where older kernels must not allocate. */
static __always_inline struct thread *adopt_thread(void *task)
{
	struct thread *thread;

	if (!probed_has_user_stack(task))
		return NULL;
	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread) {
		probed_lose(PROBED_LOST_MAP_FULL);
		return NULL;
	}
	thread->start = thread->window_start = thread->since = bpf_ktime_get_ns();
	thread->unplaced = true;
	probed_subject_of(&thread->subject, task);
	return thread;
}

/* The switch to it was missed, so nobody knows how much of the time since it left was a wait. */
__noinline int skip_lost_wait(struct thread *thread)
{
	if (!thread)
		return 0;
	probed_lose(PROBED_LOST_UNMATCHED);
	if (thread->phase == IDLE)
		begin_burst(thread);
	else
		thread->start += elapsed(thread->since, bpf_ktime_get_ns());
	thread->phase = RUNNING;
	return 0;
}

/* For a thread that has a CPU. */
static __always_inline struct thread *running(struct thread *thread)
{
	if (!thread || thread->phase == GONE)
		return NULL;
	if (thread->phase != RUNNING)
		skip_lost_wait(thread);
	return thread;
}

static __always_inline struct thread *current_thread(void *task)
{
	struct thread *thread = find_thread(task);

	if (!thread && probed_attached() && probed_selects(task))
		thread = adopt_thread(task);
	return running(thread);
}

/* Takes the two words of a thread's name. */
__noinline int is_background_name(__u64 first, __u64 second)
{
	for (int i = 0; i < BACKGROUND_NAMES && rules.background[i].mask[0]; i++) {
		const volatile struct prefix *const prefix = &rules.background[i];

		if ((first & prefix->mask[0]) == prefix->name[0] &&
		    (second & prefix->mask[1]) == prefix->name[1])
			return true;
	}
	return false;
}

static __always_inline bool is_background(const void *task)
{
	return is_background_name(probed_thread_name(task, 0), probed_thread_name(task, 1));
}

__noinline int may_take_stack(const struct part *part)
{
	const __u64 now = bpf_ktime_get_ns();
	const __u64 budget = part ? 2 * part->reason.cause + part->reason.is_holder : ~0ULL;
	__u64 *until;

	if (budget >= 2 * CAUSES)
		return false;
	until = &stacks_spent_until[budget];
	if (probed_bucket_get_debt(until, now) > STACK_CREDIT_NS)
		return false;
	probed_bucket_consume(until, now, STACK_COST_NS);
	return true;
}

static __always_inline bool wants_stack(const void *task, const struct part *part)
{
	return part->ns >= STACK_MIN_WAIT_NS && probed_accepts(task) && !is_background(task) &&
	       may_take_stack(part);
}

/* In frames of their own, which leave the stack to the calls that end_burst() makes. */
static __noinline void record_length(const void *task, __u64 ns)
{
	probed_observe(BURST_LENGTH, task, ns);
}

static __noinline void record_background(const void *task, __u64 ns)
{
	probed_count(BURST_BACKGROUND, task, ns, probed_thread_name(task, 0),
		     probed_thread_name(task, 1));
}

static __noinline void count_thread(const void *task)
{
	probed_count(BURST_THREADS, task, 1, probed_pid(task), probed_comm(task, 0),
		     probed_comm(task, 1));
}

static __noinline void take_stack(void *ctx, const struct part *part)
{
	probed_stack(ctx, BURST_STACKS, part->ns, REASON_LABELS(part->reason));
}

__noinline __u64 close_account(struct thread *thread, __u64 now)
{
	return thread ? record_burst(thread, now) : 0;
}

static __always_inline void end_burst(struct thread *thread, const void *task, __u64 now)
{
	probed_subject_of(&thread->subject, task);
	if (is_background(task))
		record_background(task, elapsed(thread->start, now));
	else
		record_length(task, close_account(thread, now));
}

/* Ends the burst of a thread that goes on running. */
static __always_inline void next_burst(struct thread *thread, const void *task)
{
	if (probed_accepts(task))
		end_burst(thread, task, bpf_ktime_get_ns());
	begin_burst(thread);
}

__noinline int book_idle(struct thread *thread, __u64 ns, __u64 now, int counts)
{
	if (!thread)
		return 0;
	if (!(thread->traits & (AWAITS_WORK | IS_FUTEX)))
		thread->nap =
			(struct delay){ { reason_of(CAUSE_OTHER, thread->syscall), ns }, now };
	if (counts)
		record_idle(thread, ns);
	clear_burst(thread);
	thread->start = now;
	return 0;
}

/* `throttled_so_far` is the stopwatch of the queue that the thread has waited in. */
__noinline int book_queued(struct thread *thread, __u64 ns, __u64 now, __u64 throttled_so_far)
{
	union reason reason = reason_of(CAUSE_CONTENTION, 0);
	__u64 throttled;

	if (!thread)
		return 0;
	throttled = throttled_so_far - thread->throttled_before;
	throttled = (__s64)throttled < 0 ? 0 : throttled < ns ? throttled : ns;
	thread->throttled_before = throttled_so_far;
	thread->spent[CAUSE_QUOTA] += throttled;
	thread->spent[CAUSE_CONTENTION] += ns - throttled;
	if (throttled > ns / 2)
		reason.cause = CAUSE_QUOTA;
	note_delay(thread, &reason, ns, now);
	return 0;
}

/* Slower if the task has moved to another CPU's queue since it was woken. */
static __always_inline __u64 throttled_ns(const struct thread *thread, const void *task)
{
	return thread->queue == quota_get_cfs_rq(task) ? quota_get_task_throttled_ns(task)
						       : quota_get_throttled_ns(thread->queue);
}

/* Books the wait that the thread is in, up to now. A scan `counts` though the hooks do not. */
static __always_inline void book_wait(struct thread *thread, const void *task, __u64 now,
				      bool counts)
{
	const __u64 ns = elapsed(__sync_lock_test_and_set(&thread->since, now), now);

	if (thread->phase == BLOCKED)
		thread->blocked.ns += ns;
	else if (thread->phase == IDLE)
		book_idle(thread, ns, now, counts || probed_accepts(task));
	else if (thread->phase == RUNNABLE)
		book_queued(thread, ns, now, throttled_ns(thread, task));
}

static __always_inline void queue_up(struct thread *thread, const void *task)
{
	thread->phase = RUNNABLE;
	thread->queue = quota_get_cfs_rq(task);
	thread->throttled_before = quota_get_task_throttled_ns(task);
}

static __always_inline void leave_cpu(struct thread *thread, void *task, __u32 state, __u64 now)
{
	/* A scan, or a kernel before 5.18, does not know how a task in TASK_WAKING slept. */
	const bool sleeps = state && !(state & TASK_WAKING);
	const enum cause cause = sleeps ? judge_sleep(thread, task, state) : CAUSE_NONE;

	thread->since = now;
	if (!sleeps) {
		queue_up(thread, task);
	} else if (cause) {
		begin_blocking(thread, cause);
	} else {
		thread->phase = IDLE;
		if (!thread->unproven && probed_accepts(task))
			end_burst(thread, task, now);
	}
}

#endif
