/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A symbolized stack, which the worker builds innermost frame first and passes to the main thread.
 */
#ifndef SYMBOLIZE_TRACE_H
#define SYMBOLIZE_TRACE_H

#include "base/worker.h"
#include "symbolize/kallsyms.h"
#include "symbolize/protocol.h"

#include <probed/internal/stack_layout.h>

/* The kernel stack and the user stack may each end with a truncation marker. */
#define TRACE_DEPTH_MAX (PROBED_STACK_KERNEL_DEPTH + STACK_DEPTH_MAX + 2)

enum trace_status {
	TRACE_COMPLETE,
	TRACE_TRUNCATED,
	TRACE_UNKNOWN, /* the process exited or called exec, or the helper failed */
};

struct trace {
	struct work_item item;
	struct probed_stack_task task;
	uint32_t client, flags;
	struct probed_event event;
	enum trace_status status;
	bool has_unsupported_python;
	size_t unnamed_count; /* JIT frames without a name */
	size_t size;
	char frames[];
};

/* Returns a trace with the kernel frames of `record`. The caller frees the trace with free(). */
struct trace *trace_new(const struct probed_stack_record *record, const struct kallsyms *kallsyms);

/*
 * These functions may reallocate *trace. A JIT frame's name may be empty, to be resolved later from
 * `address`.
 */
void trace_add_frame(struct trace **trace, struct probed_frame frame, uint64_t address);
void trace_add_marker(struct trace **trace, enum trace_status status);

/*
 * The first function appends the address of each unnamed frame. The second reads one name per
 * address from `names`, in that order.
 */
void trace_list_unnamed_frames(const struct trace *trace, struct probed_text *addresses);
void trace_set_frame_names(struct trace **trace, struct cursor *names);

/*
 * Fills the end of `buffer`, root first, with frames whose strings point into `trace`. Returns the
 * root frame.
 */
const struct probed_frame *trace_get_frames(const struct trace *trace,
					    struct probed_frame buffer[TRACE_DEPTH_MAX],
					    size_t *count);

#endif
