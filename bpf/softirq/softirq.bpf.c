// SPDX-License-Identifier: BSD-2-Clause
#include <probed/bpf.h>

enum {
	SOFTIRQ_RUN,
	SOFTIRQ_WAIT
};

#define VECTORS 16

#define CONCURRENT_RUNS 16

/* Only PREEMPT_RT has this field. */
struct task_struct___rt {
	int softirq_disable_cnt;
} PROBED_KERNEL_TYPE;

struct run {
	__u64 entered;
	__u64 task; /* the task's address on PREEMPT_RT; 0 if the slot is free */
};

/* A hard interrupt may update `raised` at any time. A timestamp of 0 means unknown. */
struct cpu_state {
	__u64 raised[VECTORS];
	struct run runs[CONCURRENT_RUNS];
};

PROBED_PER_CPU(cpu_states, struct cpu_state);

/* On PREEMPT_RT from Linux 6.18, a task can run a softirq while another is preempted in one. */
static __always_inline bool can_runs_overlap(void)
{
	return bpf_core_field_exists(((struct task_struct___rt *)0)->softirq_disable_cnt);
}

/* Returns the current task's slot, or NULL. A task cannot migrate during a run. */
static __always_inline struct run *find_run(struct cpu_state *state)
{
	__u64 task;

	if (!can_runs_overlap())
		return &state->runs[0];
	task = probed_address(probed_current());
	for (int i = 0; i < CONCURRENT_RUNS; i++)
		if (state->runs[i].task == task)
			return &state->runs[i];
	return NULL;
}

static __always_inline struct run *allocate_run(struct cpu_state *state)
{
	const __u64 task = probed_address(probed_current());

	for (int i = 0; i < CONCURRENT_RUNS; i++)
		if (!__sync_val_compare_and_swap(&state->runs[i].task, 0, task))
			return &state->runs[i];
	if (probed_counting())
		probed_lose(PROBED_LOST_MAP_FULL);
	return NULL;
}

/* Loaded only with `wait`. Several raises cause one run, whose wait starts at the first raise. */
SEC("tp_btf/softirq_raise")
int BPF_PROG(softirq_raise, __u32 vector)
{
	struct cpu_state *const state = probed_at(&cpu_states, 0);
	__u64 *raised;

	if (!state || !probed_attached())
		return 0;
	raised = &state->raised[vector % VECTORS];
	if (!*raised)
		*raised = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/softirq_entry")
int BPF_PROG(softirq_entry, __u32 vector)
{
	struct cpu_state *const state = probed_at(&cpu_states, 0);
	__u64 raised = 0, now;
	struct run *run;

	if (!state || !probed_attached())
		return 0;
	/*
	 * Take `raised` before reading the clock, or a raise in between would give a negative wait.
	 */
	if (probed_metric_on(SOFTIRQ_WAIT))
		raised = __sync_lock_test_and_set(&state->raised[vector % VECTORS], 0);
	run = find_run(state) ?: allocate_run(state);
	now = bpf_ktime_get_ns();
	if (run)
		run->entered = now;

	/*
	 * If `raised` is 0, the previous run started after the raise and has already recorded the
	 * wait.
	 */
	if (raised && probed_counting())
		probed_observe(SOFTIRQ_WAIT, NULL, now - raised, vector);
	return 0;
}

SEC("tp_btf/softirq_exit")
int BPF_PROG(softirq_exit, __u32 vector)
{
	struct cpu_state *const state = probed_at(&cpu_states, 0);
	struct run *const run = state ? find_run(state) : NULL;

	if (!run || !run->entered)
		return 0;
	if (probed_counting())
		probed_observe(SOFTIRQ_RUN, NULL, bpf_ktime_get_ns() - run->entered, vector);
	run->entered = 0;
	if (can_runs_overlap())
		__sync_lock_test_and_set(&run->task, 0);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
