/* SPDX-License-Identifier: BSD-2-Clause */
/* The classic raw_syscalls tracepoints, used on kernels that can skip tp_btf programs. */
#ifndef BPF_COMMON_SYSCALL_CLASSIC_H
#define BPF_COMMON_SYSCALL_CLASSIC_H

#include <linux/types.h>

/* A program that returns 0 hides the event from every other perf user of the tracepoint. */
#define KEEP_EVENT 1

struct syscall_event {
	__u64 common_fields;
	long id;
	long result; /* in sys_exit only */
};

#endif
