/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The stack of signal handlers that a thread is running, innermost last. No tracepoint reports
 * siglongjmp(), so each frame stores its handler's stack range, and ends when the stack pointer
 * leaves that range.
 */
#ifndef BPF_SIGNAL_LATENCY_FRAMES_H
#define BPF_SIGNAL_LATENCY_FRAMES_H

#include "pending.h"

#define FRAMES 8

/* The kernel's signal frame is larger than this on every architecture. */
#define MIN_FRAME_SIZE 512

/* The maximum bytes that a handler's return and the i386 trampoline pop before sigreturn. */
#define MAX_POPPED_BYTES 8

struct frame {
	__u64 series;
	__u64 handler;
	__u64 sent, delivered, entered; /* `sent` and `entered` are 0 if unknown */
	__u64 stack_low, stack_high, entry_sp;
	__u64 named_seen; /* the named-handler bits already recorded */
	struct signal_sender source_info;
};

/* A ring buffer. When it is full, a push overwrites the outermost frame. */
struct frames {
	__u64 exec_id;
	__u32 top, depth;
	struct frame ring[FRAMES];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct frames);
} handler_frames SEC(".maps");

static __always_inline struct frame *frames_get_top(struct frames *frames)
{
	__u64 top = frames->top;

	barrier_var(top);
	return &frames->ring[top % FRAMES];
}

static __always_inline void frames_pop(struct frames *frames)
{
	frames->top--;
	frames->depth--;
}

/* Pops the frames that the thread has jumped out of, and returns their number. */
__noinline __u32 frames_unwind(struct frames *frames, __u64 sp, __u64 exec_id)
{
	__u32 dropped = 0;

	for (; frames && frames->depth && dropped < FRAMES; dropped++) {
		const struct frame *const frame = frames_get_top(frames);

		if (frames->exec_id == exec_id && sp >= frame->stack_low && sp < frame->stack_high)
			break;
		frames_pop(frames);
	}
	return dropped;
}

/* Returns the innermost frame that the current thread has not left, or NULL. */
static __always_inline struct frame *frames_find_current(struct frames *frames,
							 struct task_struct *task, bool counting)
{
	const __u32 abandoned =
		frames_unwind(frames, get_user_registers(task)->sp, task->self_exec_id);

	if (abandoned && counting)
		probed_lose_many(PROBED_LOST_UNMATCHED, abandoned);
	return frames->depth ? frames_get_top(frames) : NULL;
}

/*
 * Pushes a frame for the handler that the kernel is about to call. The caller sets the signal's
 * fields.
 */
static __always_inline struct frame *frames_push(struct frames *frames, struct task_struct *task,
						 const struct k_sigaction *action, bool counting)
{
	const __u64 sp = get_user_registers(task)->sp;
	const __u64 alternate = task->sas_ss_sp, size = task->sas_ss_size;
	const bool switches = action->sa.sa_flags & SA_ONSTACK && size && sp - alternate > size;
	const __u64 present_low = frames->depth ? frames_get_top(frames)->stack_low : 0;
	struct frame *frame;

	frames->exec_id = task->self_exec_id;
	frames->top++;
	if (frames->depth < FRAMES)
		frames->depth++;
	else if (counting)
		probed_lose(PROBED_LOST_MAP_FULL);
	frame = frames_get_top(frames);
	__builtin_memset(frame, 0, sizeof(*frame));
	frame->handler = (__u64)action->sa.sa_handler;
	frame->stack_low = switches ? alternate : present_low;
	frame->stack_high = (switches ? alternate + size : sp) - MIN_FRAME_SIZE;
	return frame;
}

#endif
