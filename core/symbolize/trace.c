// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/trace.h"

#include "base/memory.h"

#include <string.h>

/* A trace's allocation grows in multiples of this size. */
#define ALLOCATION_STEP 2048

/* In trace->frames, two C strings follow this struct: the function name and the file. */
struct packed_frame {
	uint64_t address;
	enum probed_frame_kind kind;
};

static size_t get_allocation_size(size_t size)
{
	return (sizeof(struct trace) + size + ALLOCATION_STEP - 1) / ALLOCATION_STEP *
	       ALLOCATION_STEP;
}

static struct trace *copy_trace_header(const struct trace *prototype)
{
	struct trace *const trace = check_allocation(malloc(get_allocation_size(0)));

	*trace = *prototype;
	trace->size = trace->unnamed_count = 0;
	return trace;
}

void trace_add_frame(struct trace **trace, struct probed_frame frame, uint64_t address)
{
	const struct packed_frame packed = { address, frame.kind };
	const size_t name_size = strlen(frame.name) + 1, file_size = strlen(frame.file) + 1;
	const size_t old_size = (*trace)->size,
		     new_size = old_size + sizeof(packed) + name_size + file_size;
	char *end;

	if (get_allocation_size(new_size) > get_allocation_size(old_size))
		*trace = reallocate(*trace, get_allocation_size(new_size), 1);
	end = mempcpy((*trace)->frames + old_size, &packed, sizeof(packed));
	memcpy(mempcpy(end, frame.name, name_size), frame.file, file_size);
	(*trace)->size = new_size;
	(*trace)->unnamed_count += !*frame.name;
}

void trace_add_marker(struct trace **trace, enum trace_status status)
{
	const char *const marker = status == TRACE_TRUNCATED ? "[truncated]" : "[unknown]";

	(*trace)->status = status;
	trace_add_frame(trace, (struct probed_frame){ marker, "", PROBED_FRAME_MARK }, 0);
}

static bool is_tracer(const char *name)
{
	static const char *const prefixes[] = {
		"bpf_",
		"__bpf_",
		"__traceiter_",
		"__trace_",
		"trace_call_bpf",
		"kprobe_",
		"ftrace_",
		"aggr_pre_handler",
		"opt_pre_handler",
		"optimized_callback",
		"arch_stack_walk",
		"stack_trace_save",
		"finish_task_switch",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

static void add_kernel_frames(struct trace **trace, const struct probed_stack_record *record,
			      const struct kallsyms *kallsyms)
{
	const size_t count = record->kernel_size > 0 ? record->kernel_size / sizeof(uint64_t) : 0;
	const bool interrupted = record->flags & PROBED_STACK_INTERRUPTED;
	bool in_tracer = !interrupted && kallsyms->count;

	for (size_t i = 0; i < count; i++) {
		/*
		 * Entries after the first are return addresses, which may point to the next
		 * function, so subtract 1.
		 */
		const struct kernel_symbol *const symbol =
			kallsyms_find(kallsyms, record->kernel[i] - (i > 0));
		struct probed_frame frame = { "[kernel]", "[kernel]", PROBED_FRAME_KERNEL };

		if (symbol)
			frame.name = kallsyms->names.data + symbol->name;
		if (symbol && symbol->module)
			frame.file = kallsyms->names.data + symbol->module;
		in_tracer = in_tracer && (!symbol || is_tracer(frame.name));
		if (!in_tracer)
			trace_add_frame(trace, frame, 0);
	}
	if (count == PROBED_STACK_KERNEL_DEPTH)
		trace_add_marker(trace, TRACE_TRUNCATED);
}

struct trace *trace_new(const struct probed_stack_record *record, const struct kallsyms *kallsyms)
{
	struct trace *trace = copy_trace_header(&(struct trace){
		.task = record->task,
		.client = record->client,
		.flags = record->flags,
		.event = record->event,
	});

	add_kernel_frames(&trace, record, kallsyms);
	return trace;
}

static bool read_next_frame(struct cursor *cursor, struct probed_frame *frame, uint64_t *address)
{
	struct packed_frame packed;

	if (!cursor_copy_bytes(cursor, &packed, sizeof(packed)))
		return false;
	frame->name = cursor_read_string(cursor);
	frame->file = cursor_read_string(cursor);
	frame->kind = packed.kind;
	*address = packed.address;
	return true;
}

void trace_list_unnamed_frames(const struct trace *trace, struct probed_text *addresses)
{
	struct cursor cursor = { trace->frames, trace->size };
	struct probed_frame frame;
	uint64_t address;

	while (read_next_frame(&cursor, &frame, &address))
		if (!*frame.name)
			probed_text_bytes(addresses, &address, sizeof(address));
}

void trace_set_frame_names(struct trace **trace, struct cursor *names)
{
	AUTO_FREE struct trace *old = TAKE(*trace, copy_trace_header(*trace));
	struct cursor cursor = { old->frames, old->size };
	struct probed_frame frame;
	uint64_t address;

	while (read_next_frame(&cursor, &frame, &address)) {
		if (!*frame.name)
			frame.name = cursor_read_name(names) ?: "";
		trace_add_frame(trace, frame, address);
	}
}

const struct probed_frame *trace_get_frames(const struct trace *trace,
					    struct probed_frame buffer[TRACE_DEPTH_MAX],
					    size_t *count)
{
	struct probed_frame *first = buffer + TRACE_DEPTH_MAX, frame;
	struct cursor cursor = { trace->frames, trace->size };
	uint64_t address;

	while (first > buffer && read_next_frame(&cursor, &frame, &address)) {
		if (!*frame.name)
			frame.name = "[jit]";
		*--first = frame;
	}
	*count = buffer + TRACE_DEPTH_MAX - first;
	return first;
}
