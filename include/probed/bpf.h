/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The SDK for a probe's BPF program: filters, labels, histograms, timers, events and loss counts.
 * It needs no vmlinux.h, and may be included after one. Each `task` parameter is a pointer that the
 * verifier knows to be a task_struct, or NULL in a probe without PROBED_PER_TASK.
 */
#ifndef PROBED_BPF_H
#define PROBED_BPF_H

#include <probed/bpf/stack.h>
#include <probed/bpf/table.h>

/* The instance. */

/* False until all programs are attached. Record no start before then: its end could be missed. */
static __always_inline bool probed_attached(void);

/*
 * Returns whether this instance, and not its predecessor or successor in a reload, counts the
 * current event. Call it once per event. probed_accepts() and probed_timer_stop() call it.
 */
static __always_inline bool probed_counting(void);

/* Returns the attach time of the instance that replaces this one, or 0 if there is none. */
static __always_inline __u64 probed_get_successor_start(void);

/* Add to the `lost` metric. */
static __always_inline void probed_lose(enum probed_loss reason);
static __always_inline void probed_lose_many(enum probed_loss reason, __u64 count);

/* Tasks. */

static __always_inline void *probed_current(void);

/* Returns whether the options `pid`, `children`, `comm` and `cgroup` select `task`. */
static __always_inline bool probed_selects(const void *task);

/* probed_selects() and probed_counting(), for an event that needs no timer. */
static __always_inline bool probed_accepts(const void *task);

/* Return the process and thread ids in the daemon's PID namespace, or 0 outside it. */
static __always_inline __u32 probed_pid(const void *task);
static __always_inline __u32 probed_tid(const void *task);

/* Return word 0 or 1 of the name of the task's process, and of the task itself. */
static __always_inline __u64 probed_comm(const void *task, int word);
static __always_inline __u64 probed_thread_name(const void *task, int word);

/* Returns the word for a label of type PROBED_LABEL_CGROUP. The word 0 omits the label. */
static __always_inline __u64 probed_cgroup(const void *task);

/* Fills in the labels that `by` selects, for probed_count_for() and probed_observe_for(). */
static __always_inline void probed_subject_of(union probed_subject *subject, const void *task);

static __always_inline bool probed_is_idle(const void *task);

/* Returns 0 if `task` is runnable, and otherwise the kernel's TASK_* bits. */
static __always_inline __u32 probed_task_state(const void *task);

/* Returns whether ps shows `state` as D. That includes a wait for a spinlock on PREEMPT_RT. */
static __always_inline bool probed_state_is_uninterruptible(__u32 state);

/* Returns whether `task` is on a CPU, which it can still be after it has set a sleeping state. */
static __always_inline bool probed_task_is_running(const void *task);

/* Returns the CPU on which `task` runs, waits, or last ran. */
static __always_inline __u32 probed_task_cpu(const void *task);

/*
 * In sched_switch: returns whether the kernel may have skipped programs for `prev`. Some kernels do
 * that while another task on the CPU is preempted inside a program.
 */
static __always_inline bool probed_may_have_skipped(const void *prev);

/* The context of an "iter/task" program. `task` is NULL in the last call. */
struct bpf_iter__task___probed {
	struct task_struct___probed *task;
} PROBED_KERNEL_TYPE;

/*
 * Recording values. `metric` is a constant index into the plugin's metric table. Up to
 * PROBED_LABEL_WORDS label words follow the value. `task` supplies the labels of `by` and of
 * events.
 */

#define probed_count(metric, task, amount, ...) \
	PROBED_LABELLED(probed_counter_add, metric, task, amount, __VA_ARGS__)

/* Also sends an event if `ns` exceeds `slower_than`. */
#define probed_observe(metric, task, ns, ...) \
	probed_observe_detailed(metric, task, ns, PROBED_LABEL_WORDS, __VA_ARGS__)

/* The first `series_words` words select the series. The rest are for `events_only` labels. */
#define probed_observe_detailed(metric, task, ns, series_words, ...)                  \
	({                                                                            \
		const int probed_series_words = (series_words);                       \
		PROBED_LABELLED(PROBED_HISTOGRAM_ADD, metric, task, ns, __VA_ARGS__); \
	})

#define probed_event(metric, task, value, ...) \
	PROBED_LABELLED(probed_event_send, metric, task, value, __VA_ARGS__)

/*
 * In a gauge's `scan` program: reports an unfinished operation that began at `start`. If it is
 * older than `slower_than`, it counts in the gauge, and the first scan that finds it sends an
 * event.
 */
#define probed_in_flight(metric, task, start, ...) \
	PROBED_LABELLED(probed_in_flight_add, metric, task, start, __VA_ARGS__)

/* For a global function, which cannot take a task. `subject` comes from probed_subject_of(). */
#define probed_count_for(metric, subject, amount, ...) \
	PROBED_LABELLED(probed_subject_add, metric, subject, amount, __VA_ARGS__)

/* Sends no events, so the metric should have PROBED_METRIC_NO_OUTLIERS. */
#define probed_observe_for(metric, subject, ns, ...) \
	PROBED_LABELLED(probed_subject_observe, metric, subject, ns, __VA_ARGS__)

/* Returns false if the metric's `when` option is off. */
static __always_inline bool probed_metric_on(__u32 metric);

/* Returns the `slower_than` threshold of a histogram in nanoseconds, or 0 if there is none. */
static __always_inline __u64 probed_get_slower_than(__u32 metric);

/* Returns nonzero if the first `count` words of `a` and `b` differ. It has no branches. */
static __always_inline __u64 probed_words_differ(const __u64 *a, const __u64 *b, int count);

/*
 * Reserves a message of a constant `size` for the plugin's `message` hook. Returns NULL after
 * counting a loss if the ring is full. `max_events` does not apply.
 */
static __always_inline void *probed_message_reserve(__u64 size);
static __always_inline void probed_message_send(void *message);

/*
 * Owners. A socket or a block request is often measured while an unrelated task is current. Its
 * owner then replaces the task in the filters, in `by` and in events. A NULL owner is unknown: it
 * has no labels, and matches no filter.
 */

/* A snapshot that may be stored in a map and outlive its task. Only the SDK reads the members. */
struct probed_owner {
	union probed_subject subject;
	__u64 cgroup_address;
	bool has_task;
	bool task_matches; /* the options `pid` and `comm` */
};

/* Returns whether a filter or `by` is set. If not, a probe need not find owners. */
static __always_inline bool probed_needs_owner(void);

static __always_inline void probed_owner_set_task(struct probed_owner *owner, const void *task);

/* For an owner that is not a task. `address` is that of a struct cgroup, or 0 if it is unknown. */
static __always_inline void probed_owner_set_cgroup(struct probed_owner *owner, __u64 address);

/* Applies the filters to `owner`. Call probed_counting() as well. */
static __always_inline bool probed_selects_owner(const struct probed_owner *owner);

/* As the macros without "_owned", with an `owner` instead of a task. */
#define probed_count_owned(metric, owner, amount, ...) \
	PROBED_LABELLED(probed_owner_add, metric, owner, amount, __VA_ARGS__)
#define probed_observe_owned(metric, owner, ns, ...) \
	probed_observe_detailed_owned(metric, owner, ns, PROBED_LABEL_WORDS, __VA_ARGS__)
#define probed_observe_detailed_owned(metric, owner, ns, series_words, ...)            \
	({                                                                             \
		const int probed_series_words = (series_words);                        \
		PROBED_LABELLED(PROBED_OWNER_OBSERVE, metric, owner, ns, __VA_ARGS__); \
	})
#define probed_in_flight_owned(metric, owner, start, ...) \
	PROBED_LABELLED(probed_owner_add_in_flight, metric, owner, start, __VA_ARGS__)

/* Timers, one per task, for a probe with PROBED_TIMES_TASKS. */

/* The result of probed_timer_stop(). */
struct probed_lap {
	__u64 ns;
	__u64 end;   /* 0 unless the clock was read */
	__u64 *data; /* the timer's `data` */
};

/* Returns the timer of `task`, creating it if needed, or NULL if the filters exclude `task`. */
static __always_inline struct probed_timer *probed_timer(void *task);

/* Returns the timer of `task`, or NULL if it has none. */
static __always_inline struct probed_timer *probed_timer_find(void *task);

/* Starts or restarts the timer, and returns it as probed_timer() does. */
static __always_inline struct probed_timer *probed_timer_start(void *task);

/* Marks an operation that the probe does not time, so that its end is not counted as lost. */
static __always_inline void probed_timer_skip(void *task);

/*
 * Stops the timer, and returns whether `lap` holds a duration to record. A task's first end may
 * have no start, if the task was forked or the probe attached in between. A later one is a loss.
 */
static __always_inline bool probed_timer_stop(void *task, struct probed_lap *lap);

/* Syscalls. */

/* Returns the word for a label of type PROBED_LABEL_SYSCALL. `task` is entering syscall `id`. */
static __always_inline __u32 probed_syscall(const void *task, long id);

/* Returns the word for a label of type PROBED_LABEL_ERRNO, or 0 if the call succeeded. */
static __always_inline __u32 probed_syscall_errno(__u32 syscall, long result);

static __always_inline bool probed_syscall_in(const volatile struct probed_syscall_set *set,
					      __u32 syscall);
static __always_inline bool probed_syscall_is_sigreturn(__u32 syscall);
static __always_inline bool probed_in_compat_syscall(const void *task);

#include <probed/internal/metric.h>
#include <probed/internal/owner.h>
#include <probed/internal/syscall.h>
#include <probed/internal/timer.h>

#endif
