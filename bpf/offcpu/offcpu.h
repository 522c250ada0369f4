/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BPF_OFFCPU_OFFCPU_H
#define BPF_OFFCPU_OFFCPU_H

#include <linux/types.h>

enum {
	OFFCPU_TIME,
	OFFCPU_STACKS
};

enum offcpu_state {
	OFFCPU_SLEEP,
	OFFCPU_UNINTERRUPTIBLE,
	OFFCPU_PREEMPTED
};

enum offcpu_scan_kind {
	OFFCPU_FIRST,	 /* starts unfinished waits at `attached_at` */
	OFFCPU_INTERVAL, /* attributes their elapsed time to stacks */
	OFFCPU_LAST,	 /* also records that time in the histogram */
};

/* The parameters and result of one scan over all tasks. */
struct offcpu_scan {
	__u64 kind;
	__u64 stride; /* one stack is captured per `stride` waits */
	__u64 phase;
	__u64 attached_at, stopped_at;
	__u64 waiting; /* output: the number of unfinished waits */
};

#endif
