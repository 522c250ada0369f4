/* SPDX-License-Identifier: BSD-2-Clause */
/* Implements the `handlers` option: times a handler's first instruction and its sigreturn. */
#ifndef BPF_SIGNAL_LATENCY_HANDLERS_H
#define BPF_SIGNAL_LATENCY_HANDLERS_H

#include "frames.h"

#define REQUEST_RETRY_NS 5000000000ULL
#define NEVER (~0ULL)

struct handler_key {
	__u64 address;
	__u64 process, start_time, exec_id;
};

/* Maps a handler to the earliest time of its next uprobe request. The plugin sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, struct handler_key);
	__type(value, __u64);
} uprobe_requests SEC(".maps");

static __always_inline struct handler_key make_handler_key(const struct task_struct *task,
							   __u64 address)
{
	return (struct handler_key){ address, task->tgid, task->group_leader->start_time,
				     task->self_exec_id };
}

static __noinline void request_uprobe(const struct task_struct *task, __u64 address, __u64 now)
{
	const struct handler_key key = make_handler_key(task, address);
	const __u64 *const due = bpf_map_lookup_elem(&uprobe_requests, &key);
	const __u64 next = now + REQUEST_RETRY_NS;
	struct unprobed_handler *message;

	if (due && now < *due)
		return;
	message = probed_message_reserve(sizeof(*message));
	if (!message)
		return;
	message->address = address;
	message->pid = probed_pid(task);
	probed_message_send(message);
	bpf_map_update_elem(&uprobe_requests, &key, &next, BPF_ANY);
}

static __noinline void cancel_uprobe_requests(const struct task_struct *task, __u64 address)
{
	const struct handler_key key = make_handler_key(task, address);
	__u64 *const due = bpf_map_lookup_elem(&uprobe_requests, &key);

	if (due && *due != NEVER)
		*due = NEVER;
}

/* Returns the frame of the handler that the current thread is about to enter, or NULL. */
static __always_inline struct frame *push_handler_frame(struct task_struct *task,
							const struct k_sigaction *action, __u64 now,
							bool counting)
{
	struct frames *const frames =
		bpf_task_storage_get(&handler_frames, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct frame *frame;

	request_uprobe(task, (__u64)action->sa.sa_handler, now);
	if (!frames) {
		if (counting)
			probed_lose(PROBED_LOST_MAP_FULL);
		return NULL;
	}
	frames_find_current(frames, task, counting);
	frame = frames_push(frames, task, action, counting);
	frame->delivered = now;
	return frame;
}

#define observe_with_sender(source_info, metric, task, ns, series)                  \
	probed_observe_detailed(metric, task, ns, 1, series, (source_info)->source, \
				(source_info)->pid, (source_info)->comm[0],         \
				(source_info)->comm[1])

static __noinline void record_entry(const void *task, const struct frame *frame, __u64 handler,
				    __u64 now)
{
	observe_with_sender(&frame->source_info, SIGNAL_HANDLER_ENTRY, task, now - frame->sent,
			    frame->series | SERIES_WORD(0, 0, handler));
}

static __noinline void record_run(const void *task, const struct frame *frame, __u64 now)
{
	observe_with_sender(&frame->source_info, SIGNAL_HANDLER_RUN, task, now - frame->entered,
			    SERIES_SIGNAL(frame->series));
}

/* Attached to the handlers that the kernel calls, and to the functions in the `handler` option. */
SEC("uprobe")
int signal_enter(void *context)
{
	const __u64 now = bpf_ktime_get_ns(), cookie = bpf_get_attach_cookie(context);
	struct task_struct *const task = probed_current();
	const struct pt_regs___user *const registers = get_user_registers(task);
	struct frames *const frames = bpf_task_storage_get(&handler_frames, task, NULL, 0);
	const bool counting = probed_counting();
	struct frame *const frame = frames ? frames_find_current(frames, task, counting) : NULL;

	if (!frame)
		return 0;
	if (!frame->entered && get_user_instruction_pointer(registers) == frame->handler) {
		frame->entered = now;
		frame->entry_sp = registers->sp;
		cancel_uprobe_requests(task, frame->handler);
	} else if (!(COOKIE_NAMED_BIT(cookie) & ~frame->named_seen)) {
		return 0;
	}
	frame->named_seen |= COOKIE_NAMED_BIT(cookie);
	if (frame->sent && counting)
		record_entry(task, frame, COOKIE_HANDLER(cookie), now);
	return 0;
}

/* Runs without the siglock, so another thread may be starting a new window. */
static __always_inline void add_handler_time(struct pending_table *process, __u64 from, __u64 to)
{
	const __u64 window = PROBED_ONCE(process->window_start);

	if (window < to)
		__sync_fetch_and_add(&process->window_handling_ns,
				     to - (from > window ? from : window));
}

static __always_inline void record_sigreturn(struct task_struct *task, struct frames *frames)
{
	const __u64 now = bpf_ktime_get_ns();
	const bool counting = probed_counting();
	const struct frame *const frame = frames_find_current(frames, task, counting);
	struct pending_table *process;

	if (!frame ||
	    (frame->entered && get_user_registers(task)->sp - frame->entry_sp > MAX_POPPED_BYTES))
		return;
	frames_pop(frames);
	/*
	 * Only the outermost handler is added, because its time includes that of nested handlers.
	 */
	process = frames->depth ? NULL : pending_find_table(task->group_leader);
	if (process)
		add_handler_time(process, frame->delivered, now);
	if (counting && frame->entered)
		record_run(task, frame, now);
	else if (counting)
		probed_lose(PROBED_LOST_NO_TIMESTAMP);
}

/* Hooks sys_enter, because sigreturn has overwritten the syscall number by sys_exit. */
SEC("tp_btf/sys_enter")
int BPF_PROG(signal_return, void *registers, long number)
{
	struct task_struct *const task = probed_current();
	struct frames *frames;

	if (!probed_syscall_is_sigreturn(probed_syscall(task, number)))
		return 0;
	frames = bpf_task_storage_get(&handler_frames, task, NULL, 0);
	if (frames)
		record_sigreturn(task, frames);
	return 0;
}

#endif
