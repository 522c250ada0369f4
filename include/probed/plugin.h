/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The SDK for plugins. A plugin is a shared object NAME.so that defines one descriptor with
 * PROBED_PROBE() or PROBED_SINK(). The daemon exports the functions declared here.
 */
#ifndef PROBED_PLUGIN_H
#define PROBED_PLUGIN_H

#include <probed/option.h>
#include <probed/probe.h>
#include <probed/record.h>
#include <probed/text.h>
#include <sys/types.h>

/*
 * Within a major version, the ABI only adds functions, enum values, and trailing fields of
 * descriptors and table entries.
 */
#define PROBED_ABI_MAJOR 1
#define PROBED_ABI_MINOR 1

struct probed_stack;

enum probed_kind {
	PROBED_KIND_PROBE = 1,
	PROBED_KIND_SINK,
};

enum probed_plugin_flag {
	/* A probe whose values belong to a task, which enables task filters and task labels. */
	PROBED_PER_TASK = 1 << 0,
	/* A probe that calls probed_timer_start(). */
	PROBED_TIMES_TASKS = 1 << 1,
	/* A probe that has a label of type PROBED_LABEL_CGROUP. */
	PROBED_NAMES_CGROUPS = 1 << 2,
	/* A sink that reports totals, and therefore also receives series without new samples. */
	PROBED_WANTS_IDLE = 1 << 3,
	/* A probe that uses <probed/bpf/stack.h>. */
	PROBED_TAKES_STACKS = 1 << 4,
	/*
	 * A probe that records a duration in the measured task's context, so events can include the
	 * task's stack.
	 */
	PROBED_RUNS_IN_TASK = 1 << 5,
	/*
	 * A sink that buffers many intervals and writes them in `finish`. The sink's stop timeout
	 * is 60 s. If the sink drops records while the daemon exits, the exit status is 1.
	 */
	PROBED_BUFFERS_RECORDS = 1 << 6,
	/* A probe whose values belong to a cgroup but to no task. */
	PROBED_PER_CGROUP = 1 << 7,
};

/*
 * All hooks are optional except a sink's `write`. Hooks that can fail return 0 or a negative errno,
 * preferably through probed_fail(). A plugin may have several instances, so keep all mutable data
 * in the instance's state.
 */
struct probed_plugin {
	uint16_t abi_major, abi_minor;
	uint16_t size, option_size, metric_size, label_size;
	enum probed_kind kind;
	const char *name;
	const char *summary;
	uint64_t flags;
	size_t state_size; /* the core allocates the state, zeroed, and stores the options */
	const struct probed_option *options;

	/*
	 * Validates the options as a set, on the main thread. `probed check` also calls this hook,
	 * so the hook must have no side effects.
	 */
	int (*check)(struct probed_instance *self);
	/*
	 * Acquires the instance's resources, on the main thread. The hook must not affect the
	 * running configuration, because the reload may still be rejected. A probe's BPF object is
	 * not loaded yet.
	 */
	int (*open)(struct probed_instance *self);
	/*
	 * The last hook, on the main thread. Runs whenever `open` was called, even if `open`
	 * failed.
	 */
	void (*close)(struct probed_instance *self);

	/*
	 * Probe fields. All probe hooks run on the main thread, with its capabilities, and must not
	 * block.
	 */
	const char *bpf, *bpf_end;
	const struct probed_metric *metrics;
	/*
	 * Runs when the programs are loaded and attached. The programs record nothing until the
	 * reload commits.
	 */
	int (*start)(struct probed_instance *self);
	/* Runs before each interval is reported. Emit accumulated values here. */
	void (*collect)(struct probed_instance *self);
	/* Receives the data that the BPF program sent with probed_message_send(). */
	void (*message)(struct probed_instance *self, const void *data, size_t size);
	/*
	 * Receives the stacks that the BPF program captured with PROBED_TO_PLUGIN. See
	 * <probed/stacks.h>.
	 */
	void (*stack)(struct probed_instance *self, const struct probed_stack *stack);

	/*
	 * Sink hooks. These hooks run on the instance's own thread, which has no capabilities, and
	 * may block. If a system call fails with EINTR, the sink's stop timeout has expired and the
	 * hook must return immediately.
	 *
	 * `write` returns the number of leading records consumed, or a negative errno if none was
	 * consumed. An interval's remaining records are merged into the next interval, so totals
	 * stay correct; remaining events are counted as dropped.
	 */
	ssize_t (*write)(struct probed_instance *self, const struct probed_batch *batch);
	/* Runs after each SIGHUP, even if the new configuration was rejected. */
	void (*reopen)(struct probed_instance *self);
	/* Runs after the last `write`, to complete pending output. */
	void (*finish)(struct probed_instance *self);
	/* A bitmask of the enum probed_type values that the sink accepts; 0 for all. */
	uint64_t types;

	/* A probe hook that runs once, when the programs start recording. */
	void (*activate)(struct probed_instance *self);
};

#define PROBED_PLUGIN(plugin_kind, plugin_name, ...)            \
	PROBED_API const struct probed_plugin probed_plugin = { \
		.abi_major = PROBED_ABI_MAJOR,                  \
		.abi_minor = PROBED_ABI_MINOR,                  \
		.size = sizeof(struct probed_plugin),           \
		.option_size = sizeof(struct probed_option),    \
		.metric_size = sizeof(struct probed_metric),    \
		.label_size = sizeof(struct probed_label_spec), \
		.kind = (plugin_kind),                          \
		.name = (plugin_name),                          \
		__VA_ARGS__                                     \
	}

#define PROBED_SINK(name, ...) PROBED_PLUGIN(PROBED_KIND_SINK, name, __VA_ARGS__)

/*
 * Embeds NAME.bpf.o. The assembler searches the current directory and the -I directories for that
 * file.
 */
#define PROBED_PROBE(name, ...)                                                                    \
	__asm__(".pushsection .rodata\n.balign 8\n"                                                \
		"probed_bpf_begin: .incbin \"" name ".bpf.o\"\n"                                   \
		"probed_bpf_end:\n.popsection");                                                   \
	extern const char probed_bpf_begin[] __attribute__((visibility("hidden")));                \
	extern const char probed_bpf_end[] __attribute__((visibility("hidden")));                  \
	PROBED_PLUGIN(PROBED_KIND_PROBE, name, .bpf = probed_bpf_begin, .bpf_end = probed_bpf_end, \
		      __VA_ARGS__)

/*
 * Unless noted otherwise, call the functions below only on the thread that runs the instance's
 * hooks.
 */

PROBED_API void *probed_state(struct probed_instance *self);
PROBED_API const char *probed_name(const struct probed_instance *self);

/* Returns whether the configuration sets the plugin's option `name`. */
PROBED_API bool probed_has_option(const struct probed_instance *self, const char *name);

/*
 * For a sink with PROBED_WANTS_IDLE: returns the totals of its series as of now, for the caller to
 * release. Waits for the main thread, and returns NULL if that takes more than 3 s.
 */
PROBED_API const struct probed_batch *probed_get_totals(struct probed_instance *self);

enum probed_level {
	PROBED_ERROR = 3,
	PROBED_WARNING = 4,
	PROBED_INFO = 6,
};

/* Logs one line to standard error, prefixed with the instance's name. */
PROBED_API PROBED_PRINTF(3, 4) void probed_log(const struct probed_instance *self,
					       enum probed_level level, const char *format, ...);

/*
 * Sets the error message of the current hook, and returns `error`, a negative errno. The core logs
 * the message with the config file location during a reload, and once per outage for a sink.
 */
PROBED_API PROBED_PRINTF(3, 4) int probed_fail(struct probed_instance *self, int error,
					       const char *format, ...);

/* Adds `count` to `sink_dropped`, for records that a sink reported as consumed but discarded. */
PROBED_API void probed_drop(struct probed_instance *self, uint64_t count);

/* Watches and timers fire while the instance is running, until cancelled. */
struct probed_watch;
typedef void probed_callback(struct probed_instance *self, void *context);

enum probed_readiness {
	PROBED_READABLE = 1 << 0,
	PROBED_WRITABLE = 1 << 1,
};

/* Returns NULL if `fd` cannot be watched. Cancel the watch before closing `fd`. */
PROBED_API struct probed_watch *probed_watch(struct probed_instance *self, int fd,
					     enum probed_readiness readiness,
					     probed_callback *callback, void *context);
PROBED_API struct probed_watch *probed_every(struct probed_instance *self, uint64_t period_ns,
					     probed_callback *callback, void *context);
/* `watch` may be NULL. The watch's own callback may call this function. */
PROBED_API void probed_cancel(struct probed_watch *watch);

/*
 * Returns zeroed memory, to be released with free(). Terminates the process if allocation fails.
 * Thread-safe.
 */
PROBED_API void *probed_allocate(size_t count, size_t size);

/* Returns CLOCK_MONOTONIC in nanoseconds, the clock that BPF programs also use. */
PROBED_API uint64_t probed_now(void);

/*
 * Returns a random number from 0 to `limit` - 1, for sampling. `limit` must not be 0. Thread-safe.
 */
PROBED_API uint32_t probed_random_below(uint32_t limit);

#define PROBED_US 1000ULL
#define PROBED_MS 1000000ULL
#define PROBED_SECOND 1000000000ULL

#endif
