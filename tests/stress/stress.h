/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared support for the stress tests. docs/testing.md describes the size and seed settings. */
#ifndef STRESS_H
#define STRESS_H

#include "../harness/footprint.h"
#include "../sinks/support.h"

#include <sys/socket.h>

#define BLOCK 4096
#define MIB (1024.0 * 1024)

/* Config for an instance that matches only the getppid() calls of the pid in format argument 1. */
#define CALLS(name, plugin, options) \
	name " = { plugin = '" plugin "'; pid = %1$d; syscalls = 'getppid'; " options " };\n"
#define COUNTER(options) CALLS("calls", "syscall-count", options)
#define TIMER(options) CALLS("timer", "syscall-latency", options)

/* Returns `brief` in `make check`, and STRESS_PERCENT percent of `full` in `make stress`. */
unsigned int get_test_size(unsigned int brief, unsigned int full);

/* Returns a random number below `limit`. The first call prints the seed. */
unsigned int get_random_below(unsigned int limit);
#define is_random_one_in(n) (get_random_below(n) == 0)

/* Launches a sanitizer build of the daemon, so that daemon_stop() fails on any sanitizer report. */
struct process *launch_sanitized_daemon(struct launch launch, const char *config_path);
#define start_sanitized_daemon(...) \
	launch_sanitized_daemon((struct launch){ 0 }, write_config_file(__VA_ARGS__))

/*
 * Returns config groups for all probes except COUNTER() and TIMER(), filtered to `pid` and its
 * children.
 */
const char *format_other_probes(pid_t pid);

void reap_child(pid_t child); /* also asserts exit status 0 */
/* Forks a process named `comm` that calls getppid() `calls` times, and waits for its exit. */
void call_in_child(const char *comm, unsigned int calls);

void discard_datagrams(int fd); /* `fd` must be non-blocking */

/* HTTP/1.0 avoids chunked encoding, whose chunk headers would split lines. */
#define GET_METRICS "GET /metrics HTTP/1.0\r\n\r\n"

/* Scrapes the Prometheus sink on `port`, and returns the sum of the series of `metric`. */
uint64_t scrape_total(int port, const char *metric);

#endif
