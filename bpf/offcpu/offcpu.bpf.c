// SPDX-License-Identifier: BSD-2-Clause
/*
 * Times every wait from switch-out to switch-in. The stack is captured after the wait, when the
 * duration is known and the task's stack is still unchanged.
 */
#include "offcpu.h"

#include "common/scheduler.h"

#include <probed/bpf.h>
#include <probed/bpf/stack.h>
#include <probed/rate_limit.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* The stratum length is 2^17 ns, doubled for each 2^27 ns of debt in `stack_bucket`. */
#define LONG_SHIFT_MIN 17
#define LONG_SHIFT_MAX 40
#define DEBT_SHIFT 27
/* A scan skips a younger wait, which would probably end before the daemon reads its stack. */
#define MIN_SCANNED_WAIT_NS 20000000
#define NEVER (1LL << 62)

/* Indexes into a timer's `data`. */
enum {
	STATE,
	UNATTRIBUTED_SINCE, /* the wait's time before this is already attributed to a stack */
	EXEC_ID,	    /* self_exec_id plus 1, as of the last probed_stack_expect() */
};

struct task_struct___offcpu {
	__u64 self_exec_id;
} PROBED_KERNEL_TYPE;

/*
 * Stratified sampling: short waits are concatenated and divided into strata, each with one random
 * sample point.
 */
struct stratum {
	__s64 length, to_point, to_end;
};

struct cpu {
	/* The ended wait, passed from sched_switch to the task that resumes. */
	__u64 owner;
	__u64 ns, weight, state;
	struct stratum stratum;
};

const volatile __u64 max_stacks = 1;
__u64 stack_bucket;
PROBED_PER_CPU(cpus, struct cpu);
PROBED_ARRAY(scan, struct offcpu_scan);

static __always_inline __s64 consume_sample_point(struct stratum *stratum)
{
	if (stratum->to_point >= 0)
		return 0;
	stratum->to_point = NEVER;
	return stratum->length;
}

/*
 * Returns the time to attribute to this wait's stack, or 0 to capture none. A wait of at least one
 * stratum length gets `ns`. A shorter wait gets the length of each stratum whose sample point it
 * contains, so its expected weight is also `ns`.
 *
 * The length changes only between strata. Changing it earlier would correlate it with the sample
 * point, and bias the weights towards shorter waits.
 */
static __always_inline __u64 compute_weight(struct stratum *stratum, __s64 ns, __u64 now)
{
	const __u64 requested_shift =
		LONG_SHIFT_MIN + (probed_bucket_get_debt(&stack_bucket, now) >> DEBT_SHIFT);
	const __u64 shift = requested_shift < LONG_SHIFT_MAX ? requested_shift : LONG_SHIFT_MAX;
	const __s64 next_length = 1LL << shift;
	__s64 weight;

	/*
	 * Long waits never end a stratum, so discard a stratum whose length is far from
	 * `next_length`.
	 */
	if (stratum->length >= 4 * next_length || 4 * stratum->length <= next_length)
		*stratum = (struct stratum){ .length = next_length, .to_point = NEVER };
	if (ns >= stratum->length)
		return ns;
	stratum->to_point -= ns;
	stratum->to_end -= ns;
	weight = consume_sample_point(stratum);
	if (stratum->to_end >= 0)
		return weight;
	/* The remainder of this wait must fit in the next stratum. */
	if (-stratum->to_end < next_length)
		stratum->length = next_length;
	stratum->to_point = stratum->to_end +
			    (__s64)((bpf_get_prandom_u32() >> 8) * (__u64)stratum->length >> 24);
	stratum->to_end += stratum->length;
	return weight + consume_sample_point(stratum);
}

static __always_inline void end_wait(void *task, const struct probed_lap *lap)
{
	const __u64 since = __sync_lock_test_and_set(&lap->data[UNATTRIBUTED_SINCE], 0);
	const __u64 state = lap->data[STATE];
	struct cpu *const cpu = probed_at(&cpus, 0);

	if (!cpu)
		return;
	cpu->weight = since && since < lap->end
			      ? compute_weight(&cpu->stratum, (__s64)(lap->end - since), lap->end)
			      : 0;
	if (cpu->weight)
		probed_bucket_consume(&stack_bucket, lap->end, 1000000000 / max_stacks);
	/*
	 * With `stacks`, the task records the duration when it resumes, so that it can capture its
	 * stack.
	 */
	if (!probed_events_have_stacks())
		probed_observe(OFFCPU_TIME, task, lap->ns, state);
	if (cpu->weight || probed_events_have_stacks()) {
		cpu->owner = probed_address(task);
		cpu->ns = lap->ns;
		cpu->state = state;
	}
}

static __always_inline void begin_wait(struct probed_timer *timer,
				       const struct task_struct___offcpu *task, __u32 state,
				       __u64 now)
{
	if (!state)
		timer->data[STATE] = OFFCPU_PREEMPTED;
	else if (probed_state_is_uninterruptible(state))
		timer->data[STATE] = OFFCPU_UNINTERRUPTIBLE;
	else
		timer->data[STATE] = OFFCPU_SLEEP;
	timer->start = timer->data[UNATTRIBUTED_SINCE] = now;
	if (timer->data[EXEC_ID] != task->self_exec_id + 1) {
		timer->data[EXEC_ID] = task->self_exec_id + 1;
		probed_stack_expect(task);
	}
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, void *prev, void *next)
{
	const __u32 state = get_switch_state(ctx, preempted, prev);
	struct probed_timer *timer;
	struct probed_lap lap;

	if (probed_timer_stop(next, &lap))
		end_wait(next, &lap);
	timer = probed_is_idle(prev) || state & TASK_DEAD ? NULL : probed_timer(prev);
	if (timer)
		begin_wait(timer, prev, state, lap.end ?: bpf_ktime_get_ns());
	return 0;
}

static __always_inline int record_resume(void *ctx)
{
	struct cpu *const cpu = probed_at(&cpus, 0);
	void *task;

	if (!cpu || !cpu->owner)
		return 0;
	task = probed_current();
	if (cpu->owner != probed_address(task)) {
		probed_lose(PROBED_LOST_UNMATCHED);
	} else {
		if (probed_events_have_stacks())
			probed_observe(OFFCPU_TIME, task, cpu->ns, cpu->state);
		if (cpu->weight)
			probed_stack(ctx, OFFCPU_STACKS, cpu->weight, cpu->state);
	}
	cpu->owner = 0;
	return 0;
}

/* The plugin loads either on_resume or on_finish_switch. */
SEC("tp_btf/sched_exit_tp")
int on_resume(void *ctx)
{
	return record_resume(ctx);
}

SEC("kprobe")
int on_finish_switch(void *ctx)
{
	return record_resume(ctx);
}

/*
 * Attributes the elapsed part of an unfinished wait to its stack, unless the wait ends
 * concurrently.
 */
static __always_inline void attribute_unfinished_wait(struct offcpu_scan *parameters, void *task,
						      struct probed_timer *timer, __u64 now)
{
	const __u64 since = PROBED_ONCE(timer->data[UNATTRIBUTED_SINCE]), start = timer->start;

	if (!since || start <= PROBED_TIMER_SKIPPED || start >= now ||
	    (parameters->kind != OFFCPU_LAST && now - start < MIN_SCANNED_WAIT_NS))
		return;
	/* A report during a reload may already have attributed the time up to `now`. */
	if (since < now) {
		if (__sync_val_compare_and_swap(&timer->data[UNATTRIBUTED_SINCE], since, now) !=
		    since)
			return;
		if (parameters->waiting++ % parameters->stride == parameters->phase)
			probed_stack_of(task, OFFCPU_STACKS, (now - since) * parameters->stride,
					timer->data[STATE]);
	}
	if (parameters->kind == OFFCPU_LAST &&
	    __sync_val_compare_and_swap(&timer->start, start, PROBED_TIMER_SKIPPED) == start)
		probed_observe(OFFCPU_TIME, task, now - start, timer->data[STATE]);
}

SEC("iter/task")
int on_scan(struct bpf_iter__task___probed *ctx)
{
	struct offcpu_scan *const parameters = probed_at(&scan, 0);
	void *const task = ctx->task;
	struct probed_timer *timer;

	if (!parameters || !task || is_dead(task))
		return 0;
	timer = probed_timer_find(task) ?: probed_timer(task);
	if (!timer || probed_task_is_running(task))
		return 0;
	if (!timer->start && parameters->kind != OFFCPU_LAST && probed_selects(task))
		begin_wait(timer, task, probed_task_state(task),
			   parameters->kind == OFFCPU_FIRST ? parameters->attached_at
							    : bpf_ktime_get_ns());
	/* After a reload, the successor counts the time since it was attached. */
	if (parameters->kind != OFFCPU_FIRST)
		attribute_unfinished_wait(parameters, task, timer, probed_get_successor_start() ?: parameters->stopped_at ?: bpf_ktime_get_ns());
	else
		parameters->waiting++;
	return 0;
}
