/* SPDX-License-Identifier: BSD-2-Clause */
/* Metric declarations, and functions for probes that do work in user space. */
#ifndef PROBED_PROBE_H
#define PROBED_PROBE_H

#include <probed/option.h>
#include <probed/text.h>

struct bpf_object;
struct probed_instance;

/*
 * A BPF program labels a value with 64-bit words. A label's type defines how its words are
 * formatted.
 */
enum probed_label_type {
	PROBED_LABEL_NUMBER,
	PROBED_LABEL_NAME,    /* an index into `names`; printed as a number if out of range */
	PROBED_LABEL_TEXT,    /* `size` bytes, or fewer before a NUL */
	PROBED_LABEL_CGROUP,  /* from probed_cgroup(); needs PROBED_NAMES_CGROUPS */
	PROBED_LABEL_SYSCALL, /* from probed_syscall() */
	PROBED_LABEL_ABI,     /* from probed_syscall(); omitted for the native ABI */
	PROBED_LABEL_ERRNO,
	PROBED_LABEL_CUSTOM, /* formatted by `format`, once per series or event */
};

/* A label table ends with a zeroed entry. A label whose text is empty is omitted. */
struct probed_label_spec {
	const char *name;
	enum probed_label_type type;
	uint32_t word; /* index of the label's first word */
	uint32_t size;
	const char *const *names;
	void (*format)(struct probed_instance *self, const uint64_t *words,
		       struct probed_text *text);
	uint64_t events_only; /* label events only; see probed_observe_detailed() */
};

#define PROBED_LABELS(...) ((const struct probed_label_spec[]){ __VA_ARGS__, { 0 } })

/* The `syscall` and `abi` labels, for a probed_syscall() value in label word 0. */
#define PROBED_SYSCALL_LABELS                \
	{ "syscall", PROBED_LABEL_SYSCALL }, \
	{                                    \
		"abi", PROBED_LABEL_ABI      \
	}

/* An option for `const volatile struct probed_syscall_set syscalls` and probed_syscall_in(). */
#define PROBED_SYSCALLS_OPTION                                                              \
	{                                                                                   \
		.name = "syscalls", .type = PROBED_OPTION_SYSCALLS, .constant = "syscalls", \
		.help = "Only these syscalls, in every ABI that has them."                  \
	}

/* An option for `const volatile struct probed_port_set ports`. */
#define PROBED_PORTS_OPTION                                                                       \
	{                                                                                         \
		.name = "ports", .type = PROBED_OPTION_PORTS, .min = 1, .max = 65535,             \
		.constant = "ports", .help = "Only these local listening ports and remote ports." \
	}

enum probed_metric_flag {
	PROBED_METRIC_TRANSIENT = 1 << 0, /* label values are short-lived: evict idle series */
	PROBED_METRIC_EMITTED = 1 << 1,	  /* updated only by probed_emit(): uses no kernel memory */
	PROBED_METRIC_NO_OUTLIERS = 1 << 2, /* a histogram that `slower_than` ignores */
	/* A histogram whose percentiles are withheld when the kernel skips the probe's programs. */
	PROBED_METRIC_BIASED_BY_SKIPS = 1 << 3,
	/* Its labels hold paths or process names. A network sink needs `private_metrics` to get it.
	 */
	PROBED_METRIC_PRIVATE = 1 << 4,
};

/*
 * A metric table ends with a zeroed entry. The BPF program identifies a metric by its index in the
 * table.
 */
struct probed_metric {
	const char *name;
	const char *help;
	enum probed_type type;
	uint32_t flags;
	const char *unit; /* NULL for a plain count; histograms are always "ns" */
	const struct probed_label_spec *labels;
	uint32_t series;  /* maximum series count, if known to be small; saves memory */
	const char *when; /* name of a boolean option that enables the metric */
	/*
	 * For a gauge of in-flight operations older than `slower_than`: the name of the program
	 * that finds the operations and calls probed_in_flight(). The core runs the program with
	 * probed_scan() every second and before each report.
	 */
	const char *scan;
};

/* One value from user space. The core copies the labels and frames, and repairs invalid UTF-8. */
struct probed_sample {
	uint32_t metric;
	uint64_t value; /* added to a counter or stack, set on a gauge, sampled in a histogram */
	size_t label_count;
	const struct probed_label *labels;
	size_t frame_count;
	const struct probed_frame *frames;
};

/* Call the functions below on the main thread, which runs all probe hooks. */
PROBED_API void probed_emit(struct probed_instance *self, const struct probed_sample *sample);

/* Adds `count` to the `lost` metric, labelled with `reason`. */
PROBED_API void probed_lose(struct probed_instance *self, const char *reason, uint64_t count);

/*
 * The values of an instance's filter options, or zero if unset. Also available in the `check` hook.
 */
struct probed_filter {
	int pid;
	bool children;
	const char *comm, *cgroup;
};

PROBED_API struct probed_filter probed_filter(const struct probed_instance *self);

/* Returns whether a filter or `by` is set, as probed_needs_owner() does in the BPF program. */
PROBED_API bool probed_needs_owners(const struct probed_instance *self);

/* Returns the option `stacks`. */
PROBED_API bool probed_has_event_stacks(const struct probed_instance *self);

/*
 * Returns true in the last call of `collect`, when the programs have stopped recording but are
 * still attached.
 */
PROBED_API bool probed_is_ending(const struct probed_instance *self);

/*
 * Returns the probed_now() time at which the programs stopped recording, or 0 while the programs
 * are recording. This time may be well before the last `collect`.
 */
PROBED_API uint64_t probed_stopped_at(const struct probed_instance *self);

struct bpf_map;
struct bpf_program;

/*
 * These functions look up `name` in the instance's BPF object. If `name` is missing, the result is
 * NULL or -ENOENT, and the instance fails when `open` or `start` returns. In later hooks, the error
 * is only logged.
 */
PROBED_API struct bpf_program *probed_find_program(struct probed_instance *self, const char *name);
PROBED_API struct bpf_map *probed_find_map(struct probed_instance *self, const char *name);
PROBED_API int probed_find_map_fd(struct probed_instance *self, const char *name);

/*
 * Call in `open` to exclude program `name` from loading. The other programs are loaded and attached
 * according to their section names. An unknown `name` fails the instance.
 */
PROBED_API void probed_skip_program(struct probed_instance *self, const char *name);

/*
 * In `open`: does not count the kernel's skips of one program as lost. Use it for a program that
 * records nothing when it runs in an interrupt.
 */
PROBED_API void probed_ignore_skips(struct probed_instance *self, const char *name);

/*
 * Runs an "iter/" program over all its objects, or a "raw_tp" program once. Unless `map_name` is
 * NULL, copies `state` into that one-entry array before the run and back afterwards. Returns 0 or a
 * negative errno; a failure is also counted as lost.
 */
PROBED_API int probed_scan(struct probed_instance *self, const char *program_name,
			   const char *map_name, void *state);

/*
 * Returns the instance's libbpf object, which is open during `open`, and loaded and attached from
 * `start` on.
 */
PROBED_API struct bpf_object *probed_bpf(struct probed_instance *self);

#endif
