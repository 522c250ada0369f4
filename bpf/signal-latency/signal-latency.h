/* SPDX-License-Identifier: BSD-2-Clause */
/* Definitions that the signal-latency BPF program and plugin share. */
#ifndef BPF_SIGNAL_LATENCY_SIGNAL_LATENCY_H
#define BPF_SIGNAL_LATENCY_SIGNAL_LATENCY_H

#include <linux/types.h>

#define SIGNALS 64

enum signal_metric {
	SIGNAL_SENT,
	SIGNAL_DELIVERY,
	SIGNAL_MASK_DELAY,
	SIGNAL_SCHED_DELAY,
	SIGNAL_HANDLER_ENTRY,
	SIGNAL_HANDLER_RUN,
	SIGNAL_BURST,
};

/* The first four values equal the kernel's TRACE_SIGNAL_* codes. */
enum signal_result {
	RESULT_QUEUED,
	RESULT_IGNORED,
	RESULT_COALESCED,
	RESULT_OVERFLOW,
	RESULTS,
};

enum signal_target {
	TARGET_RUNNING,
	TARGET_RUNNABLE,
	TARGET_SLEEPING,
	TARGET_MASKED,
	TARGET_STOPPED,
	TARGETS,
};

enum signal_source {
	SOURCE_PROCESS,
	SOURCE_CHILD,
	SOURCE_TIMER,
	SOURCE_FAULT,
	SOURCE_IO,
	SOURCE_KERNEL,
};

/* A series' labels are packed in one word. `kind` is a signal_result or a signal_target. */
#define SERIES_WORD(signal, kind, handler) ((signal) | (__u64)(kind) << 8 | (__u64)(handler) << 32)
#define SERIES_SIGNAL(word) ((__u8)(word))
#define SERIES_KIND(word) ((__u8)((word) >> 8))
#define SERIES_HANDLER(word) ((__u32)((word) >> 32))

/* Indexes of an outlier event's label words. */
enum signal_word {
	WORD_SERIES,
	WORD_SOURCE,
	WORD_SENDER_PID,
	WORD_SENDER_COMM,
};

/*
 * A uprobe's cookie holds the index of the handler's name, and one bit if the `handler` option
 * names it.
 */
#define NAMED_HANDLERS 16
#define COOKIE(handler, named_bit) ((handler) | (__u64)(named_bit) << 32)
#define COOKIE_HANDLER(cookie) ((__u32)(cookie))
#define COOKIE_NAMED_BIT(cookie) ((__u32)((cookie) >> 32))

/* The plugin distinguishes the two message types by their sizes. */

struct unprobed_handler {
	__u64 address;
	__u64 pid;
};

#define MAX_BURST_RATE 60000

struct burst {
	__u64 handler; /* the handler of the most recent signal */
	__u64 pid;
	__u64 comm[2];
	__u64 elapsed_ns, handling_ns;
	__u16 taken[SIGNALS];
};

#endif
