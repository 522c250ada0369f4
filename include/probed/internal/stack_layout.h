/* SPDX-License-Identifier: BSD-2-Clause */
/* The records in the stack ring, from BPF programs to the daemon. PROBED_LAYOUT covers them. */
#ifndef PROBED_INTERNAL_STACK_LAYOUT_H
#define PROBED_INTERNAL_STACK_LAYOUT_H

#include <probed/internal/layout.h>
#include <probed/internal/python_layout.h>

/* All instances share one ring. */
#define PROBED_STACK_RING_SIZE (8 << 20)
#define PROBED_STACK_PAGE 4096
#define PROBED_STACK_MAX_PAGES 32
#define PROBED_GOROUTINE_PAGES 4
#define PROBED_STACK_REGISTERS 34
#define PROBED_STACK_KERNEL_DEPTH 127

/* The index in a pt_regs of the register in which Go keeps its runtime.g. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define PROBED_STACK_GO_REGISTER 1
#else
#define PROBED_STACK_GO_REGISTER 28
#endif

struct probed_stack_settings {
	__u32 client;	   /* identifies the instance; 0 if it captures no stacks */
	__u32 with_events; /* the option `stacks` */
};

enum probed_stack_flag {
	PROBED_STACK_USER = 1 << 0,    /* there is a user stack */
	PROBED_STACK_BLOCKED = 1 << 1, /* the task is off its CPU, so the daemon reads its memory */
	PROBED_STACK_INTERRUPTED = 1 << 2, /* the kernel stack does not end in the tracer */
	PROBED_STACK_EVENT = 1 << 3,
};

/* The header of every record. Sent alone, it makes the daemon read the process's mappings. */
struct probed_stack_task {
	__u64 time;
	__u64 born; /* the process's start time */
	__u32 pid, tid;
	__u32 inner_pid; /* the id in the process's own PID namespace */
	__u32 uid;
};

/* All members are zero if the thread runs no goroutine. */
struct probed_goroutine {
	__u64 stack_top;
	/*
	 * The first page to copy and the saved registers. Set only if the thread is on its system
	 * stack.
	 */
	__u64 first_page, pc, sp;
};

struct probed_stack_record {
	struct probed_stack_task task;
	__u32 client;
	__u32 flags;
	struct probed_event event;
	__u64 runs; /* the times that a blocked task has been scheduled */
	__u64 registers[PROBED_STACK_REGISTERS];
	__u64 kernel[PROBED_STACK_KERNEL_DEPTH];
	__s32 kernel_size; /* in bytes, or a negative errno */
	__u32 page_count;
	__u64 first_page;
	__u64 thread_pointer;
	struct probed_goroutine goroutine;
	struct probed_python_cursor python;
	/*
	 * `page_count` pages, then either PROBED_GOROUTINE_PAGES if `goroutine` has a first page,
	 * or python.frame_count Python frames.
	 */
	char pages[];
};

#endif
