/* SPDX-License-Identifier: BSD-2-Clause */
/* Types and limits that a probe's BPF program and its plugin share. PROBED_LAYOUT covers them. */
#ifndef PROBED_TYPES_H
#define PROBED_TYPES_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define PROBED_MAX_METRICS 16
#define PROBED_LABEL_WORDS 6
#define PROBED_COMM_SIZE 16
#define PROBED_CGROUP_DEPTH 16 /* a cgroup below this level is labelled as its ancestor */

/* Given as a stack's metric, sends the stack to the plugin's `stack` hook. */
#define PROBED_TO_PLUGIN PROBED_MAX_METRICS

/* The number of register words in a pt_regs, and the index of the stack pointer among them. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define PROBED_STACK_SAVED_WORDS 21
#define PROBED_STACK_SP 19
#else
#define PROBED_STACK_SAVED_WORDS 34
#define PROBED_STACK_SP 31
#endif

/* 2^64 divided by the golden ratio: a hash multiplier. Use the top bits of the product. */
#define PROBED_GOLDEN 0x9e3779b97f4a7c15ULL

/* The choices of the `by` option, in the order of its table. */
enum probed_by {
	PROBED_BY_COMM = 1 << 0,
	PROBED_BY_PROCESS = 1 << 1,
	PROBED_BY_THREAD = 1 << 2,
	PROBED_BY_CGROUP = 1 << 3,
	PROBED_BY_CPU = 1 << 4,
	PROBED_BY_NAMES = PROBED_BY_COMM | PROBED_BY_PROCESS | PROBED_BY_THREAD,
};

#define PROBED_SUBJECT_WORDS 7

/* The task labels of a value. Members that `by` does not select are zero. */
union probed_subject {
	struct {
		__u32 pid, tid;
		__u64 comm[2];
		__u64 thread[2];
		__u64 cgroup;
		__u64 cpu;
	};
	__u64 words[PROBED_SUBJECT_WORDS];
};

/* The values of the `reason` label that a BPF program can count. */
enum probed_loss {
	PROBED_LOST_UNMATCHED,	  /* an end with no start, or the reverse */
	PROBED_LOST_MAP_FULL,	  /* a table had no free slot */
	PROBED_LOST_RING_FULL,	  /* the daemon did not read events fast enough */
	PROBED_LOST_MAX_EVENTS,	  /* an event exceeded `max_events` */
	PROBED_LOST_NO_TIMESTAMP, /* the kernel did not record the start time */
	PROBED_LOST_CLOCK,	  /* an end preceded its start */
	PROBED_LOST_RELOAD,	  /* the operation spanned a reload that edited the probe */
	PROBED_LOSSES = 16,
};

/* A timer's `start` while its task performs an operation that the probe does not time. */
#define PROBED_TIMER_SKIPPED 1

struct probed_timer {
	__u64 start;   /* 0 when stopped */
	__u64 data[5]; /* for the probe's own use; zero in a new task */
};

/* The header of each value in a table of <probed/bpf/table.h>. */
struct probed_slot {
	__u64 key;	       /* 0 if the slot is free */
	__u32 displaced_count; /* keys whose home slot this is, but which are stored elsewhere */
	__u32 step_mask;       /* the probe steps at which such keys have been stored */
};

/* A fifth of the slots are no key's home slot, so that 2^bits keys still fit. */
#define PROBED_TABLE_SLOTS(bits) (5ULL << ((bits)-2))

/* A syscall is encoded in one word, as its ABI times PROBED_SYSCALL_NUMBERS plus its number. */
#define PROBED_SYSCALL_NUMBERS 1024
#define PROBED_SYSCALL_INVALID (PROBED_SYSCALL_NUMBERS - 1)

enum probed_syscall_abi {
	PROBED_SYSCALL_NATIVE,
	PROBED_SYSCALL_COMPAT, /* i386 or arm */
	PROBED_SYSCALL_X32,
	PROBED_SYSCALL_ABIS = 4,
};

struct probed_syscall_set {
	__u64 restricted; /* if 0, the set contains every syscall */
	__u64 members[PROBED_SYSCALL_ABIS * PROBED_SYSCALL_NUMBERS / 64];
};

#define PROBED_MAX_PORTS 64

struct probed_port_set {
	__u32 count; /* if 0, the set contains every port */
	__u16 members[PROBED_MAX_PORTS];
};

/* The kernel's internal restart codes. All are reported as PROBED_ERRNO_INTERRUPTED. */
#define PROBED_ERRNO_INTERRUPTED 512
#define PROBED_LAST_RESTART_CODE 516

#endif
