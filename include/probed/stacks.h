/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stacks and symbols for probes. An unprivileged helper process parses the binaries, so results are
 * delivered asynchronously, on the main thread. <probed/bpf/stack.h> captures stacks in BPF
 * programs.
 */
#ifndef PROBED_STACKS_H
#define PROBED_STACKS_H

#include <probed/plugin.h>

struct bpf_link;
struct perf_event_attr;

/*
 * The argument of the `stack` hook, for each stack captured with PROBED_TO_PLUGIN; valid only
 * during the call. Stacks are delivered in capture order, up to 100 ms late, and so are not ordered
 * relative to the plugin's messages. Stacks captured before an interval ends are delivered before
 * that interval's `collect` hook.
 */
struct probed_stack {
	uint64_t time; /* capture time, on the clock of probed_now() */
	uint64_t value;
	const uint64_t *words; /* six label words from the BPF program, zero-padded */
	pid_t pid, tid;
	size_t frame_count;		   /* at least 1 */
	const struct probed_frame *frames; /* root first; user frames, then kernel frames */
};

/*
 * Delivers the stacks captured so far, waiting up to 50 ms for symbolization (600 ms for the final
 * report). The core flushes before each `collect` hook, so only a hook that captures stacks itself
 * needs this function.
 */
PROBED_API void probed_stacks_flush(struct probed_instance *self);

/* Runs the attached BPF `iterator` to completion. Returns 0 or a negative errno. */
PROBED_API int probed_iterate(const struct bpf_link *iterator);

/*
 * A function's location, for attaching a uprobe. Valid only during the callback; an attached uprobe
 * remains valid afterwards.
 */
struct probed_function {
	int error;	  /* 0 or a negative errno; on error the other fields are unset */
	const char *name; /* demangled; "file+0xOFFSET" if there is no symbol */
	const char *file; /* the binary's path, as seen by its process or the caller */
	const char *path; /* opens the binary even if deleted or in another mount namespace */
	uint64_t offset;  /* file offset of the function */
	uint64_t device, inode;
};

typedef void probed_function_callback(struct probed_instance *self,
				      const struct probed_function *function, void *context);

/*
 * The next two functions may be called in `open` or any later hook. After a return value of 0,
 * `callback` runs once, asynchronously, unless the instance closes first. The return value is
 * -EAGAIN if too many lookups are pending.
 */

/*
 * function->error is -ESRCH, -EACCES, or -ENXIO if `address` is not in a binary's executable
 * mapping.
 */
PROBED_API int probed_function_at(struct probed_instance *self, pid_t pid, uint64_t address,
				  probed_function_callback *callback, void *context);

/*
 * `symbol` is the mangled name. function->error is an error of open(), -ENOEXEC, -ENXIO if no
 * function matches, -ENOTUNIQ if several functions match, or -EIO if the helper failed.
 */
PROBED_API int probed_function_named(struct probed_instance *self, const char *path,
				     const char *symbol, probed_function_callback *callback,
				     void *context);

/*
 * Waits up to five seconds for pending lookups and runs their callbacks. When called from the
 * `start` hook, other instances continue to run during the wait.
 */
PROBED_API void probed_functions_flush(void);

/* One perf event per online CPU, reopened after CPU hotplug. */
struct probed_cpu_events;

/*
 * Configures the new event of `cpu`. The callback must not close `fd`. Returns 0 or a negative
 * errno.
 */
typedef int probed_cpu_event_setup(void *context, int cpu, int fd);

/* Opens no events; call probed_cpu_events_mend() to open the events. */
PROBED_API struct probed_cpu_events *probed_cpu_events_new(const struct perf_event_attr *attributes,
							   probed_cpu_event_setup *setup,
							   void *context);
/*
 * Opens an event on each online CPU that has no event or has been offline since the last call.
 * Returns the number of events opened, or a negative errno. Call this function about once a second.
 */
PROBED_API int probed_cpu_events_mend(struct probed_cpu_events *events);
PROBED_API void probed_cpu_events_free(struct probed_cpu_events *events);

/*
 * Returns the message for an `error` from probed_cpu_events_mend(), naming any missing capability.
 */
PROBED_API const char *probed_cpu_events_error(int error);

#endif
