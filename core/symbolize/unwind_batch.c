// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/unwind_batch.h"

#include "base/memory.h"
#include "base/timed_call.h"

#include <fcntl.h>
#include <probed/internal/goroutine.h>
#include <probed/internal/python.h>
#include <probed/plugin.h>
#include <sys/param.h>
#include <sys/uio.h>

#define REQUESTS_MAX (512 << 10)
#define GOROUTINE_SIZE (PROBED_GOROUTINE_PAGES * PROBED_STACK_PAGE)
#define PYTHON_SIZE (PROBED_PYTHON_MAX_FRAMES * sizeof(struct probed_python_frame))
#define EXTRA_SIZE MAX(GOROUTINE_SIZE, PYTHON_SIZE)
#define READABLE_VALIDITY_NS (100 * PROBED_MS)

_Static_assert(REGISTER_WORDS == PROBED_STACK_REGISTERS,
	       "the register arrays must have equal sizes");

/*
 * Compares record->runs with the third field of schedstat, the number of times the task was
 * scheduled.
 */
static bool has_not_run(const struct probed_stack_record *record)
{
	AUTO_FREE char *path = format_string("/proc/%u/schedstat", record->task.tid);
	AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char line[80] = "";

	if (!record->runs)
		return true;
	return fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 &&
	       strtoull(strrchr(line, ' ') ?: line, NULL, 10) == record->runs;
}

/* A blocked thread's stacks, in the format that the BPF program uses for a running thread. */
struct stack_copy {
	pid_t tid;
	uint64_t address, g_register, thread_pointer, sp;
	ssize_t size; /* bytes requested on input, bytes read on output */
	struct probed_goroutine goroutine;
	struct probed_python_cursor python;
	char pages[(size_t)PROBED_STACK_MAX_PAGES * PROBED_STACK_PAGE + EXTRA_SIZE];
};

static ssize_t read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec from = { (void *)address, size }, to = { bytes, size };

	return process_vm_readv(tid, &to, 1, &from, 1, 0);
}

static __u64 read_word(void *copy, __u64 address)
{
	__u64 word = 0;

	read_memory(((struct stack_copy *)copy)->tid, address, &word, sizeof(word));
	return word;
}

static bool read_bytes(void *copy, __u64 address, void *bytes, __u32 size)
{
	if (read_memory(((struct stack_copy *)copy)->tid, address, bytes, size) == (ssize_t)size)
		return true;
	memset(bytes, 0, size);
	return false;
}

static void copy_python_frames(struct stack_copy *copy)
{
	const __u64 key_values =
		probed_python_find_key_values(read_bytes, copy, copy->thread_pointer);
	struct probed_python_cursor *const cursor = &copy->python;

	for (__u64 i = 0; key_values && i < PROBED_KEY_CHUNKS; i++)
		if (probed_python_search_chunk(read_bytes, copy, key_values, i,
					       copy->thread_pointer, cursor))
			break;
	while (probed_python_has_frame(cursor) && cursor->frame_count < PROBED_PYTHON_MAX_FRAMES) {
		struct probed_python_frame frame = { 0 };

		probed_python_copy_frame(read_bytes, copy, cursor, &frame);
		memcpy(copy->pages + copy->size + cursor->frame_count++ * sizeof(frame), &frame,
		       sizeof(frame));
	}
}

static void copy_stack(void *context)
{
	struct stack_copy *const copy = context;

	copy->size = read_memory(copy->tid, copy->address, copy->pages, copy->size);
	probed_go_find_goroutine(read_word, copy, copy->g_register, copy->thread_pointer, copy->sp,
				 &copy->goroutine);
	if (copy->size > 0 && copy->goroutine.first_page)
		read_memory(copy->tid, copy->goroutine.first_page,
			    memset(copy->pages + copy->size, 0, GOROUTINE_SIZE), GOROUTINE_SIZE);
	else if (copy->size > 0 && !copy->goroutine.stack_top)
		copy_python_frames(copy);
}

/*
 * Reads a blocked thread's stack, because a BPF program can read only the current task's memory.
 * Returns the byte count, or 0. A thread on a hung mount may hold its process's mmap lock, so the
 * first read from each process has a timeout. A timed call for each of thousands of threads would
 * take longer than an interval.
 */
static size_t read_blocked_stack(struct unwind_batch *batch,
				 const struct probed_stack_record *record, struct stack_copy *copy)
{
	copy->tid = (pid_t)record->task.tid;
	copy->address = record->first_page;
	copy->g_register = record->registers[PROBED_STACK_GO_REGISTER];
	copy->thread_pointer = record->thread_pointer;
	copy->sp = record->registers[PROBED_STACK_SP];
	copy->goroutine = (struct probed_goroutine){ 0 };
	copy->python = (struct probed_python_cursor){ 0 };
	copy->size = (ssize_t)record->page_count * PROBED_STACK_PAGE;
	if (batch->readable_pid == record->task.pid &&
	    probed_now() - batch->readable_at < READABLE_VALIDITY_NS) {
		copy_stack(copy);
	} else {
		AUTO_FREE char *resource =
			format_string(TASK_MEMORY_RESOURCE, (int)record->task.pid);

		if (timed_call_run(&(struct timed_call){ resource, copy_stack }, copy,
				   offsetof(struct stack_copy, pages) + copy->size + EXTRA_SIZE))
			return 0;
		batch->readable_pid = record->task.pid;
		batch->readable_at = probed_now();
	}
	return copy->size > 0 && has_not_run(record) ? copy->size : 0;
}

static bool append_request(struct unwind_batch *batch, const struct probed_stack_record *record,
			   const struct process *process)
{
	struct probed_text *const requests = &batch->requests;
	struct stack_copy blocked;
	const bool is_blocked = record->flags & PROBED_STACK_BLOCKED;
	struct unwind_request request = {
		.stack_address = record->first_page,
		.stack_size = is_blocked ? read_blocked_stack(batch, record, &blocked)
					 : record->page_count * PROBED_STACK_PAGE,
		.range_count = process->mappings.count,
		.perf_map = process->perf_map ? process->perf_map->number : FILE_NONE,
	};
	const struct probed_goroutine *const goroutine =
		is_blocked ? &blocked.goroutine : &record->goroutine;
	const struct probed_python_cursor *const python =
		is_blocked ? &blocked.python : &record->python;

	if (!request.stack_size || !request.range_count)
		return false;
	request.goroutine_stack_address = goroutine->first_page;
	request.goroutine_stack_size = goroutine->first_page ? GOROUTINE_SIZE : 0;
	request.goroutine_pc = goroutine->pc;
	request.goroutine_sp = goroutine->sp;
	request.python_layout = python->layout;
	request.python_frame_count = python->frame_count;
	memcpy(request.registers, record->registers, sizeof(request.registers));
	probed_text_bytes(requests, &request, sizeof(request));
	for (size_t i = 0; i < request.range_count; i++) {
		const struct mapping *const mapping = &process->mappings.list[i];
		const struct code_range range = { mapping->start, mapping->end, mapping->offset,
						  mapping_get_file_number(mapping) };

		probed_text_bytes(requests, &range, sizeof(range));
	}
	probed_text_bytes(requests, is_blocked ? blocked.pages : record->pages,
			  request.stack_size + request.goroutine_stack_size +
				  python->frame_count * sizeof(struct probed_python_frame));
	return true;
}

bool unwind_batch_add(struct unwind_batch *batch, struct trace *trace,
		      const struct probed_stack_record *record, const struct process *process)
{
	struct unwind_batch_entry *const entry = &batch->entries[batch->count++];

	*entry = (struct unwind_batch_entry){ .trace = trace };
	if (process && append_request(batch, record, process))
		entry->mappings = mappings_copy(&process->mappings);
	else if (record->flags & PROBED_STACK_USER || !trace->size)
		trace_add_marker(&entry->trace, TRACE_UNKNOWN);
	return batch->count == UNWIND_BATCH_MAX || batch->requests.length >= REQUESTS_MAX;
}

static void add_user_frame(struct trace **trace, const struct unwind_frame *unwound,
			   const char *name, const struct mapping *mapping)
{
	struct probed_frame frame = { name,
				      mapping->mapped_file ? mapping->mapped_file->path : "" };
	AUTO_TEXT struct probed_text fallback_name = { 0 };

	if (unwound->type == FRAME_SIGNAL) {
		frame = (struct probed_frame){ "[signal]", "", PROBED_FRAME_MARK };
	} else if (unwound->type == FRAME_GAP) {
		frame = (struct probed_frame){ "[gap]", "", PROBED_FRAME_MARK };
	} else if (unwound->type == FRAME_JIT) {
		frame.kind = PROBED_FRAME_JIT;
	} else if (!*name) {
		format_file_offset(&fallback_name, frame.file,
				   unwound->address - mapping->start + mapping->offset);
		frame.name = fallback_name.data;
	}
	trace_add_frame(trace, frame, unwound->address);
}

/* Returns false if `replies` does not start with the frame's source path. */
static bool add_python_frame(struct trace **trace, const char *name, struct cursor *replies)
{
	const char *const file = cursor_read_name(replies);

	if (file)
		trace_add_frame(trace,
				(struct probed_frame){ *name ? name : "[python]", file,
						       PROBED_FRAME_SCRIPT },
				0);
	return file;
}

bool unwind_batch_parse_reply(struct unwind_batch_entry *entry, struct cursor *replies)
{
	struct unwind_reply reply;

	if (!cursor_copy_bytes(replies, &reply, sizeof(reply)) ||
	    reply.frame_count > STACK_DEPTH_MAX)
		return false;
	for (uint32_t i = 0; i < reply.frame_count; i++) {
		struct unwind_frame frame;
		const char *const name = cursor_copy_bytes(replies, &frame, sizeof(frame))
						 ? cursor_read_name(replies)
						 : NULL;

		if (!name || frame.range >= entry->mappings.count)
			return false;
		if (frame.type != FRAME_PYTHON)
			add_user_frame(&entry->trace, &frame, name,
				       &entry->mappings.list[frame.range]);
		else if (!add_python_frame(&entry->trace, name, replies))
			return false;
	}
	entry->trace->has_unsupported_python = reply.has_unsupported_python;
	if (!reply.complete || !reply.frame_count)
		trace_add_marker(&entry->trace, TRACE_TRUNCATED);
	return true;
}

void unwind_batch_flush(struct unwind_batch *batch, struct binary_cache *cache,
			void (*done)(void *context, struct trace *trace), void *context)
{
	const struct message request = { REQUEST_UNWIND, .size = batch->requests.length };
	struct cursor replies;
	bool has_reply =
		request.size &&
		binary_cache_send_request(cache, &request, batch->requests.data, &replies) == 0;

	for (size_t i = 0; i < batch->count; i++) {
		struct unwind_batch_entry *const entry = &batch->entries[i];

		if (!entry->mappings.count)
			continue;
		has_reply = has_reply && unwind_batch_parse_reply(entry, &replies);
		if (!has_reply)
			trace_add_marker(&entry->trace, TRACE_UNKNOWN);
		mappings_clear(&entry->mappings);
	}
	for (size_t i = 0; i < batch->count; i++)
		done(context, batch->entries[i].trace);
	batch->count = 0;
	probed_text_truncate(&batch->requests, 0);
}
