// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/mmap_event_log.h"

#include "base/memory.h"
#include "base/perf_event.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <probed/plugin.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <time.h>

#define BUFFER_SIZE (256 << 10)

struct mmap_event_log {
	int epoll_fd;
	int map_fd; /* libbpf requires a perf event array; no BPF program uses the map */
	struct perf_buffer *buffers;
	uint64_t complete_until;
	struct mmap_event *events;
	size_t consumed, count, capacity;
};

/* The record layouts of perf_event_open(2). Every record ends with its timestamp. */
struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent;
};

struct mmap_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, length, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

static void append_event(struct mmap_event_log *log, struct mmap_event event)
{
	log->events = grow_array(log->events, log->count, &log->capacity, sizeof(event));
	log->events[log->count++] = event;
}

static void append_gap(struct mmap_event_log *log, uint64_t start_time)
{
	append_event(log, (struct mmap_event){ start_time, MMAP_EVENT_GAP_BEGINS });
	append_event(log, (struct mmap_event){ probed_now(), MMAP_EVENT_GAP_ENDS });
}

static int compare_by_time(const void *a, const void *b)
{
	const struct mmap_event *const left = a, *const right = b;

	return (left->time > right->time) - (left->time < right->time);
}

static void sort_events(struct mmap_event_log *log)
{
	qsort(&log->events[log->consumed], log->count - log->consumed, sizeof(*log->events),
	      compare_by_time);
}

static struct mapping decode_mapping(const struct mmap_record *record, uint64_t time)
{
	return (struct mapping){ record->start, record->start + record->length, record->offset,
				 mapped_file_new(makedev(record->major, record->minor),
						 record->inode, record->path, time) };
}

static enum bpf_perf_event_ret on_record(void *log, int cpu, struct perf_event_header *header)
{
	const struct task_record *const task = (const struct task_record *)header;
	const struct mmap_record *const mmap = (const struct mmap_record *)header;
	struct mmap_event event = { .pid = (pid_t)task->pid };

	memcpy(&event.time, (const char *)header + header->size - sizeof(event.time),
	       sizeof(event.time));
	if (header->type == PERF_RECORD_FORK && task->pid != task->parent) {
		event.type = MMAP_EVENT_FORK;
		event.parent = (pid_t)task->parent;
	} else if (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC) {
		event.type = MMAP_EVENT_EXEC;
	} else if (header->type == PERF_RECORD_MMAP2) {
		event.type = MMAP_EVENT_MAP;
		event.tid = (pid_t)mmap->tid;
		event.mapping = decode_mapping(mmap, event.time);
	} else {
		return LIBBPF_PERF_EVENT_CONT;
	}
	append_event(log, event);
	return LIBBPF_PERF_EVENT_CONT;
}

/* Opens an event and a buffer on each online CPU. Returns NULL and sets errno on failure. */
static struct perf_buffer *open_buffers(struct mmap_event_log *log)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.task = true,
		.comm = true,
		.mmap = true,
		.mmap2 = true,
		.sample_id_all = true,
		.sample_type = PERF_SAMPLE_TIME,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = BUFFER_SIZE / 4,
	};
	struct perf_buffer *const buffers = perf_buffer__new_raw(
		log->map_fd, BUFFER_SIZE / getpagesize(), &attributes, on_record, log, NULL);

	for (size_t i = 0; buffers && i < perf_buffer__buffer_cnt(buffers); i++)
		epoll_ctl(log->epoll_fd, EPOLL_CTL_ADD, perf_buffer__buffer_fd(buffers, i),
			  &(struct epoll_event){ EPOLLIN | EPOLLET });
	return buffers;
}

struct mmap_event_log *mmap_event_log_open(int epoll_fd)
{
	struct mmap_event_log *const log = allocate(1, sizeof(*log));
	int error;

	log->epoll_fd = epoll_fd;
	log->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "probed_mmaps", sizeof(int),
				     sizeof(int), libbpf_num_possible_cpus(), NULL);
	log->buffers = log->map_fd >= 0 ? open_buffers(log) : NULL;
	if (log->buffers)
		return log;
	error = errno;
	mmap_event_log_close(log);
	errno = error;
	return NULL;
}

void mmap_event_log_close(struct mmap_event_log *log)
{
	for (size_t i = log->consumed; i < log->count; i++)
		mapped_file_release(log->events[i].mapping.mapped_file);
	perf_buffer__free(log->buffers);
	close_pointee(&log->map_fd);
	free(log->events);
	free(log);
}

/*
 * The kernel writes PERF_RECORD_LOST only with the next record that fits, which may be much later.
 * A buffer that had no space for the largest record therefore counts as a gap.
 */
static void read_buffer(struct mmap_event_log *log, size_t index)
{
	const struct perf_event_mmap_page *control_page;
	uint64_t tail;
	void *memory;
	size_t size;

	perf_buffer__buffer(log->buffers, (int)index, &memory, &size);
	control_page = memory;
	tail = control_page->data_tail;
	if (perf_buffer__consume_buffer(log->buffers, index) != 0 ||
	    __atomic_load_n(&control_page->data_head, __ATOMIC_ACQUIRE) - tail >
		    BUFFER_SIZE - 2 * PATH_MAX)
		append_gap(log, log->complete_until);
}

void mmap_event_log_read_buffers(struct mmap_event_log *log)
{
	const uint64_t now = probed_now();
	size_t sorted_count;

	if (log->consumed)
		memmove(log->events, &log->events[log->consumed],
			(log->count - log->consumed) * sizeof(*log->events));
	sorted_count = log->count -= TAKE(log->consumed, 0);
	for (size_t i = 0; i < perf_buffer__buffer_cnt(log->buffers); i++)
		read_buffer(log, i);
	if (log->count > sorted_count)
		sort_events(log);
	log->complete_until = now;
}

static bool has_event_on_every_cpu(const struct perf_buffer *buffers)
{
	const size_t count = perf_buffer__buffer_cnt(buffers);

	for (size_t i = 0; i < count; i++)
		if (!perf_event_is_running(perf_buffer__buffer_fd(buffers, i)))
			return false;
	return count >= (size_t)get_nprocs();
}

void mmap_event_log_handle_hotplug(struct mmap_event_log *log)
{
	const uint64_t start_time = probed_now();
	struct perf_buffer *const buffers =
		has_event_on_every_cpu(log->buffers) ? NULL : open_buffers(log);

	if (!buffers)
		return;
	mmap_event_log_read_buffers(log);
	perf_buffer__free(TAKE(log->buffers, buffers));
	/* The gap discards mappings that missed a CPU's events, and events that both sets logged.
	 */
	append_gap(log, start_time);
	sort_events(log);
}

bool mmap_event_log_pop_event(struct mmap_event_log *log, uint64_t time, struct mmap_event *event)
{
	if (time > log->complete_until)
		mmap_event_log_read_buffers(log);
	if (log->consumed == log->count || log->events[log->consumed].time > time)
		return false;
	*event = log->events[log->consumed++];
	return true;
}

const struct mmap_event *mmap_event_log_peek_events(struct mmap_event_log *log, size_t *count)
{
	mmap_event_log_read_buffers(log);
	*count = log->count;
	return log->events;
}
