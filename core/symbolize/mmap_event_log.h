/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A time-ordered log of the fork, exec and executable mmap events of all processes, read from perf
 * events. /proc shows only a process's current mappings, and nothing after the process exits.
 */
#ifndef SYMBOLIZE_MMAP_EVENT_LOG_H
#define SYMBOLIZE_MMAP_EVENT_LOG_H

#include "symbolize/mapping.h"

enum mmap_event_type {
	MMAP_EVENT_FORK,
	MMAP_EVENT_EXEC,
	MMAP_EVENT_MAP,
	/* Events may have been lost between a GAP_BEGINS and its GAP_ENDS. */
	MMAP_EVENT_GAP_BEGINS,
	MMAP_EVENT_GAP_ENDS,
};

struct mmap_event {
	uint64_t time;
	enum mmap_event_type type;
	pid_t pid, parent, tid;
	struct mapping mapping;
};

struct mmap_event_log;

/*
 * `epoll_fd` becomes readable when a perf buffer reaches its watermark. Returns NULL and sets errno
 * on failure.
 */
struct mmap_event_log *mmap_event_log_open(int epoll_fd);
void mmap_event_log_close(struct mmap_event_log *log);

/* Moves all records from the perf buffers into `log`. */
void mmap_event_log_read_buffers(struct mmap_event_log *log);

/* Reopens the perf events after CPU hotplug. Call this function about once a second. */
void mmap_event_log_handle_hotplug(struct mmap_event_log *log);

/*
 * Removes the oldest event into `event`, unless the event is later than `time`. The caller owns the
 * reference in event->mapping.mapped_file.
 */
bool mmap_event_log_pop_event(struct mmap_event_log *log, uint64_t time, struct mmap_event *event);

/* Reads the perf buffers and returns all unconsumed events, oldest first. */
const struct mmap_event *mmap_event_log_peek_events(struct mmap_event_log *log, size_t *count);

#endif
