/* SPDX-License-Identifier: BSD-2-Clause */
/* The copy of a thread's CPython frames, from the BPF program to the symbol helper. */
#ifndef PROBED_INTERNAL_PYTHON_LAYOUT_H
#define PROBED_INTERNAL_PYTHON_LAYOUT_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#include <stdbool.h>
#endif

#define PROBED_PYTHON_MAX_FRAMES 256
#define PROBED_PYTHON_FRAMES_PER_PAGE 16

/* Each value names the first CPython version that has the struct layout. */
enum probed_python_layout {
	PROBED_PYTHON_NONE,
	PROBED_PYTHON_3_11,
	PROBED_PYTHON_3_12,
	PROBED_PYTHON_3_13,
};

struct probed_python_string {
	__u16 size; /* in bytes; 0 if the string was unreadable */
	__u8 width; /* bytes per code point */
	__u8 is_truncated;
	__u8 data[120];
};

/*
 * Each call of the interpreter loop has one local variable in the frame list, after the Python
 * frames that the call executes. That entry frame is recognized by an `address` on the C stack, and
 * its strings are meaningless.
 */
struct probed_python_frame {
	__u64 address;
	struct probed_python_string name, file;
};

/* A position in a thread's frame list. Zero-initialize this struct before use. */
struct probed_python_cursor {
	__u64 frame;
	/* In 3.11, the entry frames are _PyCFrames in a separate list. */
	__u64 cframe;
	__u64 caller_frame; /* the first frame that `cframe` does not execute */
	__u32 layout;
	__u32 frame_count; /* the frames in the copy */
};

#endif
