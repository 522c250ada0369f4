/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A batch of stacks that is sent to the helper in one request, because on a busy host each round
 * trip incurs scheduling latency.
 */
#ifndef SYMBOLIZE_UNWIND_BATCH_H
#define SYMBOLIZE_UNWIND_BATCH_H

#include "symbolize/process.h"
#include "symbolize/trace.h"

#define UNWIND_BATCH_MAX 64

struct unwind_batch_entry {
	struct trace *trace;
	struct mappings mappings; /* as sent to the helper; empty if no request was added */
};

/* Zero-initialize this struct before use. */
struct unwind_batch {
	struct probed_text requests;
	/* The PID and timestamp of the last memory read that did not block. */
	uint32_t readable_pid;
	uint64_t readable_at;
	size_t count;
	struct unwind_batch_entry entries[UNWIND_BATCH_MAX];
};

/* Takes ownership of `trace`. `process` is NULL if unknown. Returns true if `batch` is now full. */
bool unwind_batch_add(struct unwind_batch *batch, struct trace *trace,
		      const struct probed_stack_record *record, const struct process *process);

/* Adds the user frames to each trace, passes the trace to `done`, and empties `batch`. */
void unwind_batch_flush(struct unwind_batch *batch, struct binary_cache *cache,
			void (*done)(void *context, struct trace *trace), void *context);

/*
 * Parses one unwind_reply from `replies` into entry->trace. Returns false if the reply is
 * malformed.
 */
bool unwind_batch_parse_reply(struct unwind_batch_entry *entry, struct cursor *replies);

#endif
