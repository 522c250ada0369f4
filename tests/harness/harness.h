/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The end-to-end harness. A test program is a list of TEST()s; main() is supplied.
 *
 *	ROOT_TEST(test_calls_are_counted)
 *	{
 *		struct process *work = workload_start(call_getppid, NULL);
 *		struct process *probed =
 *			daemon_start(WITH_PROBES("syscall-count = { pid = %d; };"), work->pid);
 *
 *		workload_finish(work);
 *		daemon_stop(probed);
 *		assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), 1000);
 *	}
 *
 * A failed call fails the test. Everything that a call returns or creates (memory, processes,
 * files, cgroups, devices) is released when the test ends, however it ends.
 */
#ifndef HARNESS_HARNESS_H
#define HARNESS_HARNESS_H

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <netinet/in.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* cmocka.h requires several of the headers above. */
#include <cmocka.h>

/* Workloads, hooks and handlers often ignore their argument. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define PRINTF(string) __attribute__((__format__(printf, string, (string) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define US 1000ULL
#define MS 1000000ULL
#define SECOND 1000000000ULL

/* Tests (suite.c) */

void add_test(const char *name, void (*body)(void), bool needs_root);

#define DEFINE_TEST(name, needs_root)                             \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_test(#name, name, needs_root);                \
	}                                                         \
	static void name(void)

#define TEST(name) DEFINE_TEST(name, false)
/* A ROOT_TEST is skipped, with a message, if the process may not load BPF programs. */
#define ROOT_TEST(name) DEFINE_TEST(name, true)

PRINTF(1) _Noreturn void fail_test(const char *message, ...);
PRINTF(1) _Noreturn void skip_test(const char *reason, ...);
/* Skips the test unless it runs in the disposable VM of `make check-vm`. */
void require_vm(void);

/*
 * Registers `action` to run when the test ends, in reverse order of registration. `action` must not
 * fail.
 */
void defer_cleanup(void (*action)(void *), void *argument);
bool has_test_failed(void);

/* Evaluates to the result of `call`, or fails the test with errno if the result is negative. */
#define MUST(call)                                                                              \
	({                                                                                      \
		__typeof__(call) result_ = (call);                                              \
		if (result_ < 0)                                                                \
			fail_test("%s:%d: %s: %s", __FILE__, __LINE__, #call, strerror(errno)); \
		result_;                                                                        \
	})

#define assert_contains(text, part) check_text(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_text(text, part, false, __FILE__, __LINE__)
void check_text(const char *text, const char *part, bool expected, const char *file, int line);

/* Time (clock.c) */

uint64_t get_time_ns(void);	  /* CLOCK_MONOTONIC, in nanoseconds */
uint64_t get_cpu_time(pid_t pid); /* summed over all threads of `pid` */
void sleep_for_ns(uint64_t ns);
void spin_for_ns(uint64_t cpu_ns);

/* Multiplies `ns` by $PROBED_TEST_SLOWDOWN, which is above 1 under emulation. */
uint64_t scale_timeout(uint64_t ns);

/* Polls until `condition` is true. Fails the test after `TIMEOUT_NS`. */
#define TIMEOUT_NS scale_timeout(30 * SECOND)
#define wait_until(condition)                                      \
	for (const uint64_t since_ = get_time_ns(); !(condition);) \
	sleep_or_time_out(since_, #condition, __FILE__, __LINE__)
void sleep_or_time_out(uint64_t start_ns, const char *condition, const char *file, int line);

/* Memory and files (files.c) */

void *allocate_zeroed(size_t size); /* zero-initialized */
void *allocate_shared(size_t size); /* zero-initialized, and shared with workloads started later */
PRINTF(1) char *format_text(const char *pattern, ...);
__attribute__((__format__(printf, 1, 0))) char *vformat_text(const char *pattern, va_list args);
size_t count_occurrences(const char *text, const char *part);
/*
 * Returns the number at `index` (from 0) after the first `key` in `text`, for parsing /proc files.
 */
uint64_t parse_number_after(const char *text, const char *key, unsigned int index);

const char *get_build_path(const char *relative);
const char *get_source_path(const char *relative);
/* These paths are in a per-test directory that every user may read. */
const char *get_temp_path(const char *relative);
const char *create_temp_dir(const char *relative);

char *read_file(const char *path);
PRINTF(2) void write_file(const char *path, const char *pattern, ...);
/* Overwrites `to` without changing its inode. */
void copy_file(const char *from, const char *to);
/* Returns `fd`, and closes `fd` when the test ends. */
int defer_close(int fd);

/* Processes (process.c) */

struct capture {
	int fd;
	char *text;
	size_t length;
};

struct process {
	pid_t pid;
	int status;	    /* valid after exit: the exit code, or 128 plus the signal */
	const char *config; /* path of a daemon's config file */
	/* The remaining fields are private to the harness. */
	const char *name;
	bool ended;
	struct capture out, err;
	int channel; /* a daemon's $NOTIFY_SOCKET or a workload's barrier */
	json_t *records;
	size_t parsed;
};

struct launch {
	const char *const *argv;
	/* Runs in the child before the exec, to redirect, set variables or drop privilege. */
	void (*prepare)(void *context);
	void *context;
	bool new_pid_namespace; /* run as pid 1 of a new PID namespace, with a private /proc */
};

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define PROBED get_build_path("probed")

/* Starts a program, such as a server, in the background and captures its output. */
#define start_command(...) process_launch((struct launch){ .argv = ARGV(__VA_ARGS__) })
/* Starts a program and waits for its exit: run_command(PROBED, "check", "-c", path)->status. */
#define run_command(...) process_wait(start_command(__VA_ARGS__))

struct process *process_launch(struct launch launch);
/* Like fork(): returns NULL in the child. */
struct process *process_fork(const char *name, bool new_pid_namespace);
bool process_has_exited(struct process *process);
struct process *process_wait(struct process *process);
/* Sends `signal` and waits for the process to exit. */
struct process *process_kill(struct process *process, int signal);
/*
 * `state` is the state letter that ps shows. `function` is a substring of a kernel function name.
 */
void wait_for_state(const struct process *process, char state);
void wait_for_sleep_in(const struct process *process, const char *function);

/* Each returns the stream's output so far, valid until the next call for `process`. */
const char *get_stdout(struct process *process);
const char *get_stderr(struct process *process);

/* A `prepare` hook that switches from root to the user nobody. */
void drop_privilege(void *unused);
/* A `prepare` hook that keeps the user and drops every capability except CAP_DAC_READ_SEARCH. */
void drop_capabilities(void *unused);

/* The daemon (daemon.c). In config text, each ' is replaced by ". */

#define JSON_SINK "stdout = { format = 'json'; };"
#define WITH_PROBES(probes) \
	"interval = '50ms';\nsinks = { " JSON_SINK " };\nprobes = {\n" probes "\n};\n"

/* Writes a config to a new file and returns its path. */
PRINTF(1) const char *write_config_file(const char *config, ...);

/* These functions return once the daemon has sent READY=1. */
PRINTF(1) struct process *daemon_start(const char *config, ...);
/* If `launch.argv` is set, "-c PATH" is appended to that command. */
struct process *daemon_launch(struct launch launch, const char *config_path);
PRINTF(2) void daemon_reload(struct process *probed, const char *config, ...);
void daemon_send_sighup(struct process *probed);

/* Sends SIGTERM and asserts exit status 0. On return, all measurements have been reported. */
void daemon_stop(struct process *probed);

/*
 * The JSON records on a process's standard output so far (records.c).
 *
 * A selector is a metric's name and then KEY=VALUE words, where KEY is a label, `probe` or `type`:
 * "syscall_calls probe=api syscall=read". Name and values are shell patterns; an absent label
 * reads as empty. Events are left out unless the selector gives a `type`.
 */

PRINTF(2) json_t *get_records(struct process *process, const char *selector, ...);
/* Returns the sum of the selected records' values, or of their counts for histograms. */
PRINTF(2) uint64_t get_total(struct process *process, const char *selector, ...);
/* The maximum loss that skipped programs explain: each skip, plus one unmatched start or end. */
#define get_skip_loss_limit(process) (2 * get_total(process, "lost reason=recursion"))
/* Returns the sum of the selected histograms' durations. */
PRINTF(2) uint64_t get_total_ns(struct process *process, const char *selector, ...);
/*
 * Returns the number of samples in the buckets that overlap the range from `low_ns` to `high_ns`.
 */
PRINTF(4)
uint64_t count_samples_within(struct process *process, uint64_t low_ns, uint64_t high_ns,
			      const char *selector, ...);
PRINTF(2) size_t count_events(struct process *process, const char *selector, ...);

/* Returns the value in the last matching record, for a gauge. Fails if there is none. */
uint64_t get_last_value(struct process *process, const char *selector);

uint64_t record_get_number(const json_t *record, const char *key);
const char *record_get_label(const json_t *record, const char *name); /* "" if absent */

/*
 * Workloads (workload.c): functions that run in a forked process, where assertions also work. A
 * workload blocks at a barrier before its body starts, and again at each call of wait_at_barrier().
 */

struct process *workload_start(void (*body)(void *context), void *context);
void wait_at_barrier(void);
void workload_release(struct process *work); /* releases the barrier without waiting */
void workload_wait_for_barrier(
	struct process *work);		  /* waits until `work` reaches its next barrier */
void workload_step(struct process *work); /* workload_release(), then workload_wait_for_barrier() */
void workload_finish(struct process *work); /* releases the barrier and asserts exit status 0 */

/* Starts a workload that calls getppid() `calls` times per workload_step(). */
struct process *caller_start(unsigned int calls);
void call_getppid(unsigned int calls);

/* Pins the calling thread to the allowed CPU at `index`, modulo the number of allowed CPUs. */
int pin_to_cpu(unsigned int index);
/* A `prepare` hook that gives the caller and its descendants real-time priority. */
void set_realtime_priority(void *unused);
void set_comm(const char *name);
/*
 * Returns a comm that is unique because it contains the caller's pid. `suffix` is at most 7 bytes.
 */
const char *make_unique_comm(const char *suffix);

/* Kernel objects (kernel.c) */

enum hierarchy {
	CGROUP_V2,
	CGROUP_V1_CPU,
	CGROUP_CPU /* the hierarchy that has the cpu controller */
};

struct cgroup {
	const char *path;      /* as in probed's cgroup label */
	const char *directory; /* in the cgroup file system */
};

/* Describes, without creating, a cgroup such as "web" or "web/worker" under a per-test root. */
struct cgroup *cgroup_describe(enum hierarchy hierarchy, const char *name);
struct cgroup *cgroup_create(struct cgroup *cgroup);
#define cgroup_new(name) cgroup_create(cgroup_describe(CGROUP_V2, name))
void cgroup_enter(const struct cgroup *cgroup, pid_t pid); /* pid 0 means the caller */
void cgroup_remove(const struct cgroup *cgroup);

struct loop {
	int number;
	const char *name; /* "loop3" */
	const char *path; /* "/dev/loop3" */
};

struct loop *loop_new(size_t bytes);
struct loop *loop_new_from_fd(int backing_fd);

struct sockaddr_in make_loopback_address(int port);
/* Returns a port of 127.0.0.1 that is free for both TCP and UDP. */
int find_free_port(void);
bool is_port_open(int tcp_port);
/* Returns a blocking connection, which the caller closes. */
int connect_to_port(int tcp_port);
/* Returns a UDP socket that is connected to itself. */
int open_udp_to_self(void);

#endif
