/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stack capture, for a probe with PROBED_TAKES_STACKS. The program copies the registers and the raw
 * user stack, and the daemon unwinds and symbolizes them. One capture costs about 20 us in total.
 *
 * `metric` is a PROBED_STACK metric, to which `value` is added, or PROBED_TO_PLUGIN. Label words
 * follow, as for probed_count(). Each macro returns false after counting a loss if the ring is
 * full.
 */
#ifndef PROBED_BPF_STACK_H
#define PROBED_BPF_STACK_H

#include <probed/bpf/map.h>

/* Captures the current task's stack. `ctx` is the program's argument. */
#define probed_stack(ctx, metric, value, ...) \
	PROBED_STACK_LABELLED(ctx, probed_current(), 0, metric, value, __VA_ARGS__)

/* Captures the interrupted task's stack, in a perf_event program. */
#define probed_stack_interrupted(ctx, metric, value, ...)                                     \
	PROBED_STACK_LABELLED(ctx, probed_current(), PROBED_STACK_INTERRUPTED, metric, value, \
			      __VA_ARGS__)

/* Captures the stack of a task that is off its CPU. If it runs soon, its user frames are lost. */
#define probed_stack_of(task, metric, value, ...) \
	PROBED_STACK_LABELLED(NULL, task, PROBED_STACK_BLOCKED, metric, value, __VA_ARGS__)

/*
 * Makes the daemon read the process's mappings now. Call it once for a task whose stack may be
 * captured just before it exits, such as at the end of a wait.
 */
static __always_inline void probed_stack_expect(const void *task);

/* Returns false for a kernel thread, an io_uring worker or a task that has released its memory. */
static __always_inline bool probed_has_user_stack(const void *task);

/* Returns the `stacks` option. With it, a task must record its own durations while it runs. */
static __always_inline bool probed_events_have_stacks(void);

#include <probed/internal/stack.h>

#endif
