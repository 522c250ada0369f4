// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/process.h"

#include "base/memory.h"
#include "symbolize/target_file.h"

#include <errno.h>
#include <probed/plugin.h>
#include <signal.h>

#define PROCESSES_MAX 32768
/*
 * An unsampled process is evicted after this many sweeps; its mappings can then be read from /proc.
 */
#define UNSAMPLED_SWEEPS_MAX 10
/* File timestamps come from a coarse clock. */
#define FILE_TIME_SLACK_NS (20 * PROBED_MS)

static struct process *find_process(const struct processes *processes, pid_t pid)
{
	struct process *process;

	HASH_FIND(hh, processes->table, &pid, sizeof(pid), process);
	return process;
}

static void remove_process(struct processes *processes, struct process *process)
{
	if (!process)
		return;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): false positive in uthash */
	HASH_DEL(processes->table, process);
	mappings_clear(&process->mappings);
	file_release(process->perf_map);
	free(process);
}

void processes_clear(struct processes *processes)
{
	while (processes->table)
		remove_process(processes, processes->table);
}

static struct process *add_process(struct processes *processes, pid_t pid, struct mappings mappings)
{
	struct process *const process = allocate(1, sizeof(*process));

	remove_process(processes, find_process(processes, pid));
	if (HASH_COUNT(processes->table) == PROCESSES_MAX)
		remove_process(processes, processes->table);
	*process = (struct process){ .pid = pid, .mappings = mappings };
	HASH_ADD(hh, processes->table, pid, sizeof(pid), process);
	return process;
}

/*
 * An anonymous mapping over a binary's range is either the binary's text on huge pages, or new code
 * at the address of an unloaded library. perf reports no munmap, so only /proc distinguishes the
 * two cases.
 */
static bool is_moved_text(const struct process *process, const struct mapping *mapping)
{
	AUTO(mappings_clear) struct mappings current = { 0 };

	return !mapping->mapped_file && mappings_has_file_at(&process->mappings, mapping->start) &&
	       mappings_read(&current, process->pid) == 0 &&
	       mappings_has_file_at(&current, mapping->start);
}

/*
 * The table holds either all of a process's mappings or none. Processes outside the daemon's PID
 * namespace have PID 0.
 */
static void apply_event(struct processes *processes, const struct mmap_event *event)
{
	struct process *const process = find_process(processes, event->pid);
	const struct process *const parent = find_process(processes, event->parent);
	const bool is_sampled = process && process->is_sampled;
	const bool is_trackable = event->pid && !processes->gap_count;

	switch (event->type) {
	case MMAP_EVENT_FORK:
		if (parent && is_trackable)
			add_process(processes, event->pid, mappings_copy(&parent->mappings));
		else
			remove_process(processes, process);
		break;
	case MMAP_EVENT_EXEC:
		if (is_trackable)
			add_process(processes, event->pid, (struct mappings){ 0 })->is_sampled =
				is_sampled;
		else
			remove_process(processes, process);
		break;
	case MMAP_EVENT_MAP:
		/*
		 * Open the file now, because the process may exit before its next stack is
		 * resolved.
		 */
		if (is_sampled)
			mapping_open_file(&event->mapping, processes->cache, event->pid,
					  event->tid);
		if (process && !is_moved_text(process, &event->mapping))
			mappings_add(&process->mappings, event->mapping);
		else
			mapped_file_release(event->mapping.mapped_file);
		break;
	case MMAP_EVENT_GAP_BEGINS:
		processes->gap_count++;
		processes_clear(processes);
		break;
	case MMAP_EVENT_GAP_ENDS:
		processes->gap_count -= processes->gap_count > 0;
		processes_clear(processes);
		break;
	}
}

void processes_advance(struct processes *processes, uint64_t time)
{
	struct mmap_event event;

	while (mmap_event_log_pop_event(processes->event_log, time, &event))
		apply_event(processes, &event);
}

/*
 * Removes from `mappings`, read from /proc, the ranges mapped after the stack's timestamp. Returns
 * false if `pid` has been reused or has called exec since then.
 */
static bool rewind_mappings(struct processes *processes, pid_t pid, struct mappings *mappings)
{
	size_t count;
	const struct mmap_event *const events =
		mmap_event_log_peek_events(processes->event_log, &count);

	for (size_t i = 0; i < count; i++) {
		if (events[i].pid != pid)
			continue;
		if (events[i].type != MMAP_EVENT_MAP)
			return false;
		/* perf reports an anonymous mapping again whenever its protection changes. */
		if (events[i].mapping.mapped_file)
			mappings_remove(mappings, events[i].mapping.start, events[i].mapping.end);
	}
	return true;
}

static struct process *read_process_mappings(struct processes *processes,
					     const struct probed_stack_task *task)
{
	const pid_t pid = (pid_t)task->pid;
	struct mappings mappings = { 0 };

	/* /proc/PID/maps is empty if the thread group leader has exited. */
	if ((mappings_read(&mappings, pid) == 0 ||
	     mappings_read(&mappings, (pid_t)task->tid) == 0) &&
	    rewind_mappings(processes, pid, &mappings))
		return add_process(processes, pid, mappings);
	mappings_clear(&mappings);
	return NULL;
}

/* Returns a handle or a negative errno. */
static int find_perf_map(const struct probed_stack_task *task)
{
	AUTO_FREE char *root = format_string("/proc/%u/root", task->pid);
	AUTO_FREE char *path = format_string("/tmp/perf-%u.map", task->inner_pid);
	AUTO_FREE char *link = format_string("/proc/%u/ns/mnt", task->pid), *resource = NULL;
	char namespace[32] = "";
	int handle = -ESRCH;

	if (readlink(link, namespace, sizeof(namespace) - 1) > 0) {
		resource = format_string("perf maps of user %u in %s", task->uid, namespace);
		handle = target_file_find(resource, root, path);
	}
	/* The process has exited, but its perf map may be in the daemon's /tmp. */
	if (handle < 0 && task->inner_pid == task->pid && readlink(link, namespace, 1) < 0)
		return target_file_find("perf maps in /tmp", "/", path);
	return handle;
}

struct file *open_task_perf_map(struct binary_cache *cache, const struct probed_stack_task *task)
{
	AUTO_CLOSE const int handle = find_perf_map(task);
	struct stat status;

	/* Check owner and mtime: /tmp is world-writable, and a perf map outlives its process. */
	if (handle < 0 || target_file_stat(handle, &status) != 0 ||
	    (status.st_uid != task->uid && status.st_uid != 0) ||
	    convert_file_time(&status.st_mtim) < (int64_t)(task->born - FILE_TIME_SLACK_NS))
		return NULL;
	return binary_cache_open_perf_map(cache, handle);
}

struct process *processes_resolve_task(struct processes *processes,
				       const struct probed_stack_task *task)
{
	struct process *process;
	bool has_jit_code = false;

	processes_advance(processes, task->time);
	if (!task->pid)
		return NULL;
	process =
		find_process(processes, (pid_t)task->pid) ?: read_process_mappings(processes, task);
	if (!process)
		return NULL;
	process->is_sampled = true;
	for (size_t i = 0; i < process->mappings.count; i++) {
		const struct mapping *const mapping = &process->mappings.list[i];

		mapping_open_file(mapping, processes->cache, process->pid, (pid_t)task->tid);
		/* The sign test excludes the kernel's [vsyscall] page. */
		has_jit_code |= mapping_get_file_number(mapping) == FILE_NONE &&
				(int64_t)mapping->start > 0;
	}
	if (has_jit_code && !process->perf_map && !TAKE(process->is_perf_map_searched, true))
		process->perf_map = open_task_perf_map(processes->cache, task);
	return process;
}

void processes_sweep(struct processes *processes)
{
	struct process *process, *next;

	HASH_ITER(hh, processes->table, process, next) {
		if (process->has_exited ||
		    (!process->is_sampled && ++process->sweep_count > UNSAMPLED_SWEEPS_MAX)) {
			remove_process(processes, process);
			continue;
		}
		process->has_exited = kill(process->pid, 0) != 0 && errno == ESRCH;
		process->is_perf_map_searched = false;
	}
}
