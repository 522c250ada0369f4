// SPDX-License-Identifier: BSD-2-Clause
#include "support.h"

#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>

static void exec_argv(void *argv)
{
	MUST(execvp(*(char **)argv, argv));
}

struct process *prepare_command(const char *const *argv)
{
	return workload_start(exec_argv, (void *)argv);
}

struct process *trace_to_completion(const char *config, struct process *work)
{
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	struct process *const probed = daemon_start(config, work->pid);

	workload_finish(work);
	daemon_stop(probed);
	return probed;
}

struct process *profile_command(const char *const *argv)
{
	return trace_to_completion(PROFILE, prepare_command(argv));
}

void run_shell(const char *script)
{
	struct process *shell =
		run_command("sh", "-ec", format_text("cd %s; %s", get_temp_path("."), script));

	if (shell->status)
		fail_test("%s: %s", script, get_stderr(shell));
}

const char *fold_frames(const json_t *record)
{
	const json_t *const frames = json_object_get(record, "frames");
	size_t size = 1;
	char *text, *end;

	for (size_t i = 0; i < json_array_size(frames); i++)
		size += json_string_length(json_array_get(frames, i)) + 1;
	end = text = allocate_zeroed(size);
	for (size_t i = 0; i < json_array_size(frames); i++)
		end = stpcpy(stpcpy(end, json_string_value(json_array_get(frames, i))), ";");
	return text;
}

uint64_t get_stack_time(struct process *probed, const char *selector, const char *pattern)
{
	const json_t *const stacks = get_records(probed, "%s", selector);
	uint64_t time = 0;

	for (size_t i = 0; i < json_array_size(stacks); i++)
		if (fnmatch(pattern, fold_frames(json_array_get(stacks, i)), FNM_EXTMATCH) == 0)
			time += record_get_number(json_array_get(stacks, i), "value");
	return time;
}

static void print_unmatched_stacks(struct process *probed, const char *selector,
				   const char *pattern)
{
	const json_t *const stacks = get_records(probed, "%s", selector);

	for (size_t i = 0, printed_count = 0; i < json_array_size(stacks) && printed_count < 20;
	     i++) {
		const json_t *const stack = json_array_get(stacks, i);

		if (fnmatch(pattern, fold_frames(stack), FNM_EXTMATCH) == 0)
			continue;
		fprintf(stderr, "%" PRIu64 " %s\n", record_get_number(stack, "value"),
			fold_frames(stack));
		printed_count++;
	}
}

void assert_stack_time(struct process *probed, const char *selector, const char *pattern,
		       uint64_t expected_ns, unsigned int tolerance_percent)
{
	const uint64_t time = get_stack_time(probed, selector, pattern);

	if (100 * (uint64_t)llabs((int64_t)(time - expected_ns)) <= expected_ns * tolerance_percent)
		return;
	print_unmatched_stacks(probed, selector, pattern);
	fail_test("%s has %" PRIu64 " ns, expected %" PRIu64, pattern, time, expected_ns);
}

void assert_stack_fraction(struct process *probed, const char *base_pattern, const char *pattern,
			   unsigned int min_percent)
{
	const uint64_t base_ns = get_stack_time(probed, "*_stacks", base_pattern);
	const uint64_t matched_ns = get_stack_time(probed, "*_stacks", pattern);

	if (matched_ns && 100 * matched_ns >= min_percent * base_ns)
		return;
	print_unmatched_stacks(probed, "*_stacks", pattern);
	fail_test("%s has %" PRIu64 " of %" PRIu64 " ns", pattern, matched_ns, base_ns);
}

/* Returns "" on error, because a /proc file disappears when its process exits. */
static const char *read_file_prefix(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char *const line = allocate_zeroed(256);

	if (fd >= 0 && read(fd, line, 255) < 0)
		*line = '\0';
	close(fd);
	return line;
}

pid_t find_symbol_helper(const struct process *probed)
{
	const char *const stat_pattern = format_text("*(probed-symbols) [RS] %d *", probed->pid);
	pid_t helper = 0;
	glob_t lists;

	glob(format_text("/proc/%d/task/*/children", probed->pid), 0, NULL, &lists);
	for (size_t i = 0; i < lists.gl_pathc && !helper; i++) {
		const long child = strtol(read_file_prefix(lists.gl_pathv[i]), NULL, 10);

		if (fnmatch(stat_pattern, read_file_prefix(format_text("/proc/%ld/stat", child)),
			    0) == 0)
			helper = (pid_t)child;
	}
	globfree(&lists);
	return helper;
}

void wait_until_asleep(pid_t pid, const char *comm)
{
	wait_until(strstr(read_file_prefix(format_text("/proc/%d/stat", pid)),
			  format_text("(%s) S ", comm)));
}
