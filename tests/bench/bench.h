/* SPDX-License-Identifier: BSD-2-Clause */
/* The benchmarks use the end-to-end harness. Each row of a result table is one test. */
#ifndef BENCH_H
#define BENCH_H

#include "../harness/harness.h"

#define WORKLOAD_CPU 1

struct progress {
	uint64_t events, ns;
};

/* A workload that generates kernel events at the maximum rate (loads.c). */
struct load {
	void (*prepare)(void); /* runs in the benchmark process, which does the clean-up */
	void (*begin)(void);   /* runs in the workload process, which is pinned to one CPU */
	void (*step)(void);
	unsigned int events_per_step;
	unsigned int warm_up_events; /* events needed to touch all of the load's state once */
	/* Replaces `step` for a service that has its own load generator. */
	struct progress (*progress)(void);
};

extern const struct load getppid_loop, pipe_ping_pong, loopback_udp, direct_reads;
extern const struct load getppid_in_cgroup, getppid_on_two_cpus, ten_thousand_threads, redis_gets;
extern const struct load signal_to_self;

/* Returns the cgroup in which getppid_in_cgroup runs. */
const struct cgroup *get_workload_cgroup(void);

/* In `probes` and `peer`, $PID expands to the workload's pid and $CGROUP to its cgroup path. */
struct row {
	const struct load *load;
	const char *probes; /* the contents of the config's `probes` group */
	/* Optional shell commands, one per line, each of which prints "Tracing" once attached. */
	const char *peer;
	double target;	   /* optional target ratio of probed's cost to the peer's */
	const char *plain; /* optional: `probes` without the option under test */
	/* Measures BPF run time, for a load whose wall time varies by more than a probe costs. */
	bool in_program_time;
	bool only_counts; /* the probe reads no clock */
	bool silent_peer; /* the last peer prints nothing, and is ready once it has a BPF link */
};

/* The bpftrace script that signal-latency is compared with. */
#define SIGNAL_SCRIPT                                                                 \
	"bpftrace -e 'BEGIN { printf(\"Tracing\\n\"); }"                              \
	" tracepoint:signal:signal_generate { @sent[args->pid, args->sig] = nsecs; }" \
	" tracepoint:signal:signal_deliver /@sent[tid, args->sig]/ {"                 \
	" @ns[args->sig] = hist(nsecs - @sent[tid, args->sig]); delete(@sent[tid, args->sig]); }'"

/* Prints the row, and fails if probed costs more than the peer (compare.c). */
void compare_contenders(const char *name, const struct row *row);

#define ROW(name, ...)                                                         \
	ROOT_TEST(name)                                                        \
	{                                                                      \
		compare_contenders(#name, &(const struct row){ __VA_ARGS__ }); \
	}

/* A runner executes a load in a separate process and times the load in batches (batches.c). */

struct result {
	double ns;	/* median time per event, normalized to the median CPU frequency */
	size_t batches; /* number of batches without SMT contention; only these are used */
};

struct runner *runner_start(const struct load *load);
pid_t runner_get_pid(const struct runner *runner);
/*
 * Runs batches for `ns`. If `program_ids` is not NULL, measures the run time of those BPF programs.
 */
void runner_measure(struct runner *runner, unsigned int contender, uint64_t ns,
		    const char *const *program_ids);
struct result runner_get_result(const struct runner *runner, unsigned int contender);

/* The BPF objects that a process holds (objects.c). */

/* Returns the NULL-terminated values of `key`, such as "tp_name", in the process's fdinfo files. */
const char *const *read_fdinfo_values(const struct process *process, const char *key);
/* Returns the distinct values of `key`, which is "prog_id" or "map_id". */
const char *const *read_object_ids(const struct process *process, const char *key);
bool is_duplicate(const char *const *values, size_t index);
uint64_t get_map_bytes(const struct process *process);
/* Returns the programs' total run time, which advances only while BPF statistics are enabled. */
uint64_t get_program_time_ns(const char *const *program_ids);

#endif
