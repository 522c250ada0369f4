/* SPDX-License-Identifier: BSD-2-Clause */
/* What the bursts probe's two halves share. */
#ifndef BPF_BURSTS_LAYOUT_H
#define BPF_BURSTS_LAYOUT_H

#include <probed/types.h>

enum burst_metric {
	BURST_LENGTH,
	BURST_TIME,
	BURST_DETAIL,
	BURST_FILES,
	BURST_STACKS,
	BURST_IDLE,
	BURST_BACKGROUND,
	BURST_SAMPLED,
	BURST_SATURATED,
	BURST_THREADS,
};

enum cause {
	CAUSE_NONE,
	CAUSE_CPU,
	CAUSE_DISK,
	CAUSE_LOCK,
	CAUSE_CONTENTION,
	CAUSE_QUOTA,
	CAUSE_FAULTS,
	CAUSE_SIGNALS,
	CAUSE_SOFTIRQ,
	CAUSE_OTHER,
	CAUSES
};

/* What is known of a syscall. */
enum trait {
	TAKES_FD = 1 << 0,
	SYNCS = 1 << 1,
	AWAITS_WORK = 1 << 2,
	HOLDS_UP = 1 << 3,
	LOCKS_FILE = 1 << 4,
	IS_FUTEX = 1 << 5,
	CHOSEN_IDLE = 1 << 6,
	MAY_AWAIT_REPLY = 1 << 7,
};

#define SYSCALL_WORDS (PROBED_SYSCALL_ABIS * PROBED_SYSCALL_NUMBERS)

#define BACKGROUND_NAMES 16

/* The start of a thread's name. The first with no mask ends a list. */
struct prefix {
	__u64 name[2], mask[2];
};

struct rules {
	__u8 traits[SYSCALL_WORDS];
	struct prefix background[BACKGROUND_NAMES];
};

enum idle_rule {
	IDLE_CERTAIN,
	IDLE_ASSUMED,
	IDLE_CHOSEN
};

#define REASON_WORDS 4

/* Why time passed, as label words. Where a lock's holder was blocked, the call and file are its. */
union reason {
	struct {
		__u16 syscall; /* one more than its word; 0 outside a syscall */
		__u8 cause;
		__u8 holder; /* the cause that kept a lock's holder */
		__u8 signal;
		__u8 is_holder; /* a stack of the holder, not the waiter */
		__u8 magnitude; /* the burst lasted at least 2 to this power, or 0 */
		__u8 unused;
		__u64 file; /* a key of the map `files`, or 0 */
		__u64 sender[2];
	};
	__u64 words[REASON_WORDS];
};

#define FILE_NAMES 512
#define FILE_NAME_MAX 256

struct file_name {
	char device[32];
	__u32 length;
	__u32 rooted; /* false if the path was too long to reach its root */
	/* From the file up, each ended by a NUL. No name starts past FILE_NAMES. */
	char names[FILE_NAMES + FILE_NAME_MAX];
};

/* One pass over all threads. */
struct scan {
	__u64 first;
	__u64 stopped_at; /* in the last, when the hooks left the accounts as they are; else 0 */
};

#endif
