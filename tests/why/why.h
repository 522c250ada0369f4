/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shared support for the tests of `probed why`. The workloads run at real-time priority, because a
 * wait for an unrelated process would be a correct but unexpected finding.
 */
#ifndef TESTS_WHY_H
#define TESTS_WHY_H

#include "../harness/harness.h"

#define TRACE_DURATION "1200ms"

/* A `prepare` hook that enters `cgroup` and sets real-time priority. */
void join_cgroup(void *cgroup);

/* Creates a cgroup with a quota of 5% of one CPU. */
struct cgroup *create_cgroup_with_quota(void);

/* Runs `probed why --format json` with these arguments, and returns its object. */
#define run_why(...) run_diagnosis(ARGV(PROBED, "why", "--format", "json", __VA_ARGS__))
#define run_why_on_process(process, ...) \
	run_why("-d", TRACE_DURATION, "-p", format_text("%d", (process)->pid), ##__VA_ARGS__)
const json_t *run_diagnosis(const char *const *argv);

/* Each of these functions prints the whole diagnosis on failure. */
const json_t *assert_first_finding(const json_t *diagnosis, const char *cause);
/*
 * Skips a leading self-contention finding: on a slow machine, threads that wake together wait
 * mostly for each other.
 */
const json_t *assert_first_finding_after_self_contention(const json_t *diagnosis,
							 const char *cause);
const json_t *get_finding(const json_t *diagnosis, const char *cause);
void assert_no_finding(const json_t *diagnosis);
/*
 * Asserts that `key` in `finding` is the string `name`, or a stack that contains the frame `name`.
 */
void assert_finding_has(const json_t *finding, const char *key, const char *name);

/* Returns the time in `syscall` that `rule` classified as idle. */
uint64_t get_idle_ns(const json_t *diagnosis, const char *syscall, const char *rule);

/* Creates a test directory in `parent`. Use this when the file system type matters. */
const char *create_directory_in(const char *parent);
#define create_directory_on_disk() create_directory_in("/var/tmp")

#endif
