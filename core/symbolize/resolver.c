// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/resolver.h"

#include "base/memory.h"
#include "symbolize/unwind_batch.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <probed/plugin.h>
#include <sys/epoll.h>
#include <utlist.h>

#define ITERATION_PERIOD_MS 100
#define MAINTENANCE_PERIOD_NS PROBED_SECOND
/*
 * A stack is timestamped before its record is committed, so records can be out of order in the
 * ring.
 */
#define REORDER_WINDOW_NS (100 * PROBED_MS)
#define DEFERRED_MAX 8192

struct resolver {
	struct worker *worker;
	int ring_fd;
	struct ring_buffer *ring;
	struct binary_cache cache;
	struct processes processes;
	struct kallsyms kallsyms;
	struct unwind_batch batch;
	uint64_t iteration_start, next_maintenance;
	/*
	 * Traces with unnamed JIT frames are deferred until the next flush, because a JVM writes
	 * its perf map late.
	 */
	struct work_item *deferred;
	size_t deferred_count;
};

static void return_or_defer_trace(void *context, struct trace *trace)
{
	struct resolver *const resolver = context;
	const bool is_urgent =
		trace->flags & PROBED_STACK_EVENT || trace->event.metric == PROBED_TO_PLUGIN;

	if (!trace->unnamed_count || is_urgent || resolver->deferred_count == DEFERRED_MAX) {
		worker_return_item(resolver->worker, &trace->item);
		return;
	}
	DL_APPEND(resolver->deferred, &trace->item);
	resolver->deferred_count++;
}

static void resolve_jit_names(struct binary_cache *cache, const struct file *perf_map,
			      struct trace **trace)
{
	AUTO_TEXT struct probed_text addresses = { 0 };
	struct cursor names;

	trace_list_unnamed_frames(*trace, &addresses);
	if (binary_cache_send_request(
		    cache,
		    &(struct message){ REQUEST_GET_NAMES, perf_map->number, addresses.length },
		    addresses.data, &names) == 0)
		trace_set_frame_names(trace, &names);
}

static void flush_deferred_traces(struct resolver *resolver)
{
	struct probed_stack_task owner = { 0 };
	struct file *perf_map = NULL;

	for (; resolver->deferred; resolver->deferred_count--) {
		struct trace *trace = (struct trace *)resolver->deferred;

		DL_DELETE(resolver->deferred, &trace->item);
		if (trace->task.pid != owner.pid || trace->task.born != owner.born) {
			owner = trace->task;
			file_release(perf_map);
			perf_map = open_task_perf_map(&resolver->cache, &owner);
		}
		if (perf_map)
			resolve_jit_names(&resolver->cache, perf_map, &trace);
		worker_return_item(resolver->worker, &trace->item);
	}
	file_release(perf_map);
}

static void process_stack(struct resolver *resolver, const struct probed_stack_record *record)
{
	const struct process *const process =
		record->flags & PROBED_STACK_USER
			? processes_resolve_task(&resolver->processes, &record->task)
			: NULL;

	if (unwind_batch_add(&resolver->batch, trace_new(record, &resolver->kallsyms), record,
			     process))
		unwind_batch_flush(&resolver->batch, &resolver->cache, return_or_defer_trace,
				   resolver);
}

static int on_record(void *context, void *data, size_t size)
{
	struct resolver *const resolver = context;
	const struct probed_stack_task *const task = data;

	if (size >= sizeof(struct probed_stack_record))
		process_stack(resolver, data);
	else
		processes_resolve_task(&resolver->processes, task);
	/*
	 * Stop at the first record newer than this iteration, or libbpf would consume records for
	 * as long as the kernel produces them.
	 */
	return task->time > resolver->iteration_start ? -EINTR : 0;
}

static void run_maintenance(struct resolver *resolver)
{
	resolver->next_maintenance = resolver->iteration_start + MAINTENANCE_PERIOD_NS;
	mmap_event_log_handle_hotplug(resolver->processes.event_log);
	processes_sweep(&resolver->processes);
	binary_cache_run_maintenance(&resolver->cache);
}

static void run_iteration(struct worker *worker, void *state, bool flushing)
{
	struct resolver *const resolver = state;

	resolver->worker = worker;
	kallsyms_refresh(&resolver->kallsyms);
	resolver->iteration_start = probed_now();
	ring_buffer__consume(resolver->ring);
	unwind_batch_flush(&resolver->batch, &resolver->cache, return_or_defer_trace, resolver);
	if (flushing)
		flush_deferred_traces(resolver);
	mmap_event_log_read_buffers(resolver->processes.event_log);
	processes_advance(&resolver->processes, resolver->iteration_start - REORDER_WINDOW_NS);
	if (resolver->iteration_start >= resolver->next_maintenance)
		run_maintenance(resolver);
}

static void free_resolver(void *state)
{
	struct resolver *const resolver = state;

	while (resolver->deferred)
		free(TAKE(resolver->deferred, resolver->deferred->next));
	processes_clear(&resolver->processes);
	if (resolver->processes.event_log)
		mmap_event_log_close(resolver->processes.event_log);
	binary_cache_close(&resolver->cache);
	kallsyms_free(&resolver->kallsyms);
	probed_text_free(&resolver->batch.requests);
	ring_buffer__free(resolver->ring);
	close_pointee(&resolver->ring_fd);
	free(resolver);
}

static int init_resolver(struct resolver *resolver, int ring, int epoll_fd)
{
	/* EPOLLET: only records submitted with a wakeup start an iteration early. */
	struct epoll_event wakeup = { EPOLLIN | EPOLLET };

	resolver->ring_fd = fcntl(ring, F_DUPFD_CLOEXEC, 0);
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, resolver->ring_fd, &wakeup) != 0)
		return -errno;
	resolver->ring = ring_buffer__new(resolver->ring_fd, on_record, resolver, NULL);
	if (!resolver->ring)
		return -errno;
	resolver->processes = (struct processes){ mmap_event_log_open(epoll_fd), &resolver->cache };
	return resolver->processes.event_log ? 0 : -errno;
}

struct worker *resolver_start(struct event_base *loop, int ring,
			      void (*deliver)(struct work_item *item))
{
	struct resolver *const resolver = allocate(1, sizeof(*resolver));
	const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	const int error = init_resolver(resolver, ring, epoll_fd);

	if (!error)
		return worker_start((struct worker_job){ "stacks", loop, ITERATION_PERIOD_MS,
							 run_iteration, free_resolver, deliver,
							 free },
				    resolver, epoll_fd);
	free_resolver(resolver);
	close_pointee(&epoll_fd);
	errno = -error;
	return NULL;
}
