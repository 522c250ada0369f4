/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends events and plugin messages through the instance's ring buffer. */
#ifndef PROBED_INTERNAL_EVENT_H
#define PROBED_INTERNAL_EVENT_H

#include <probed/internal/stack.h>
#include <probed/rate_limit.h>

/* Returns whether `max_events` allows another event. If not, counts the loss. */
static __always_inline bool probed_event_acquire_token(void)
{
	if (probed_window_acquire(&probed_shared.event_window, bpf_ktime_get_ns(),
				  probed_settings.max_events))
		return true;
	probed_lose(PROBED_LOST_MAX_EVENTS);
	return false;
}

/* Returns a filled-in event for the caller to submit, or NULL after counting the loss. */
static __always_inline struct probed_event *
probed_event_reserve(__u32 metric, const void *task, __u64 value, const __u64 *labels, int count)
{
	const __u32 by = probed_settings.by | (task ? PROBED_BY_THREAD | PROBED_BY_CGROUP : 0);
	struct probed_event *const event = bpf_ringbuf_reserve(&probed_ring, sizeof(*event), 0);

	if (event)
		probed_event_fill(event, metric, task, value, labels, count, by);
	else
		probed_lose(PROBED_LOST_RING_FULL);
	return event;
}

static __always_inline void probed_event_send(__u32 metric, const void *task, __u64 value,
					      const __u64 *labels, int count)
{
	struct probed_event *event;

	if (!probed_event_acquire_token())
		return;
	if (task && probed_stack_settings.with_events &&
	    probed_stack_send(NULL, task, PROBED_STACK_EVENT, metric, value, labels, count))
		return;
	event = probed_event_reserve(metric, task, value, labels, count);
	if (event)
		bpf_ringbuf_submit(event, 0);
}

static __always_inline void *probed_message_reserve(__u64 size)
{
	__u64 *const record = bpf_ringbuf_reserve(&probed_ring, sizeof(*record) + size, 0);

	if (!record) {
		probed_lose(PROBED_LOST_RING_FULL);
		return NULL;
	}
	*record = PROBED_RING_MESSAGE;
	return record + 1;
}

static __always_inline void probed_message_send(void *message)
{
	bpf_ringbuf_submit((__u64 *)message - 1, 0);
}

#endif
