/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef CORE_STACKS_SUPPORT_H
#define CORE_STACKS_SUPPORT_H

#include "../../harness/harness.h"

#define TARGET_PROGRAM get_build_path("tests/core/stacks/target")
/* In these configs, %d is the pid of the target process. */
#define PROFILE WITH_PROBES("profile = { pid = %d; frequency = 997; };")
#define OFFCPU WITH_PROBES("offcpu = { pid = %d; };")

/* Returns a workload that executes `argv` when released. */
struct process *prepare_command(const char *const *argv);

/* Runs `work` to completion under a daemon with `config`, and returns the stopped daemon. */
struct process *trace_to_completion(const char *config, struct process *work);

struct process *profile_command(const char *const *argv);

/* Runs `script` in the test's directory. A nonzero exit status fails the test. */
void run_shell(const char *script);

/* Returns the frames of `record` as "root;...;leaf;". */
const char *fold_frames(const json_t *record);

/* Returns the total time of the selected stacks whose folded form matches the glob `pattern`. */
uint64_t get_stack_time(struct process *probed, const char *selector, const char *pattern);

/*
 * Both assertions print the unmatched stacks on failure. `min_percent` is relative to the time of
 * the stacks that match `base_pattern`.
 */
void assert_stack_time(struct process *probed, const char *selector, const char *pattern,
		       uint64_t expected_ns, unsigned int tolerance_percent);
void assert_stack_fraction(struct process *probed, const char *base_pattern, const char *pattern,
			   unsigned int min_percent);

/* Returns the pid of the daemon's symbol helper, or 0 if none runs. */
pid_t find_symbol_helper(const struct process *probed);

/* Waits until the main thread of `pid` is named `comm` and is sleeping. */
void wait_until_asleep(pid_t pid, const char *comm);

#endif
