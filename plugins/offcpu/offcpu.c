// SPDX-License-Identifier: BSD-2-Clause
#include "offcpu/offcpu.h"

#include "../common/resume.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <probed/rate_limit.h>
#include <probed/stacks.h>

/* The maximum stacks per scan, which is well within the stack ring's capacity. */
#define SCAN_STACKS_MAX 2000

struct offcpu {
	uint64_t max_stacks;
	struct bpf_link *kprobe;
	uint64_t attached_at;
	uint64_t waiting;   /* unfinished waits at the last scan */
	__u64 stack_bucket; /* limits the stacks of unfinished waits */
};

static int offcpu_open(struct probed_instance *self)
{
	return resume_select_program(self, true);
}

/* If there are more waits in progress than `max_stacks` allows stacks, samples every nth. */
static uint64_t choose_stride(const struct offcpu *offcpu, enum offcpu_scan_kind kind)
{
	const uint64_t debt_ns =
		kind == OFFCPU_INTERVAL
			? probed_bucket_get_debt(&offcpu->stack_bucket, probed_now())
			: 0;
	const uint64_t used_count = debt_ns / (PROBED_SECOND / offcpu->max_stacks);

	return 1 +
	       offcpu->waiting / (used_count < SCAN_STACKS_MAX ? SCAN_STACKS_MAX - used_count : 1);
}

static void scan_tasks(struct probed_instance *self, enum offcpu_scan_kind kind)
{
	struct offcpu *const offcpu = probed_state(self);
	const uint64_t stride = choose_stride(offcpu, kind);
	struct offcpu_scan scan = { kind, stride, probed_random_below(stride), offcpu->attached_at,
				    probed_stopped_at(self) };

	if (probed_scan(self, "on_scan", "scan", &scan))
		return;
	offcpu->waiting = scan.waiting;
	probed_bucket_consume(&offcpu->stack_bucket, probed_now(),
			      scan.waiting * (PROBED_SECOND / offcpu->max_stacks) / stride);
}

static int offcpu_start(struct probed_instance *self)
{
	struct offcpu *const offcpu = probed_state(self);

	offcpu->attached_at = probed_now();
	return resume_attach_kprobe(self, &offcpu->kprobe);
}

static void offcpu_activate(struct probed_instance *self)
{
	scan_tasks(self, OFFCPU_FIRST);
}

static void offcpu_collect(struct probed_instance *self)
{
	scan_tasks(self, probed_is_ending(self) ? OFFCPU_LAST : OFFCPU_INTERVAL);
	probed_stacks_flush(self);
}

static void offcpu_close(struct probed_instance *self)
{
	const struct offcpu *const offcpu = probed_state(self);

	bpf_link__destroy(offcpu->kprobe);
}

static const struct probed_option options[] = {
	{
		.name = "max_stacks",
		.help = "Stacks a second for waits that end, and as many for waits in progress.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "250",
		.min = 1,
		.max = 100000,
		.field = PROBED_FIELD(struct offcpu, max_stacks),
		.constant = "max_stacks",
	},
	{ 0 },
};

static const char *const states[] = {
	[OFFCPU_SLEEP] = "sleep",
	[OFFCPU_UNINTERRUPTIBLE] = "uninterruptible",
	[OFFCPU_PREEMPTED] = "preempted",
	NULL,
};

static const struct probed_label_spec labels[] = {
	{ .name = "state", .type = PROBED_LABEL_NAME, .names = states },
	{ 0 },
};

static const struct probed_metric metrics[] = {
	[OFFCPU_TIME] = {
		.name = "offcpu_time",
		.help = "Time from leaving a CPU until running again.",
		.type = PROBED_HISTOGRAM,
		.labels = labels,
		.series = 3,
	},
	[OFFCPU_STACKS] = {
		.name = "offcpu_stacks",
		.help = "Time off the CPU, by the stack that waited.",
		.type = PROBED_STACK,
		.unit = "ns",
		.labels = labels,
	},
	{ 0 },
};

PROBED_PROBE("offcpu", .summary = "Time that threads spend off the CPU, and where they wait",
	     .flags = PROBED_PER_TASK | PROBED_TIMES_TASKS | PROBED_TAKES_STACKS |
		      PROBED_RUNS_IN_TASK,
	     .state_size = sizeof(struct offcpu), .options = options, .metrics = metrics,
	     .open = offcpu_open, .start = offcpu_start, .activate = offcpu_activate,
	     .collect = offcpu_collect, .close = offcpu_close);
