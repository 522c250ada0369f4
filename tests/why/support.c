// SPDX-License-Identifier: BSD-2-Clause
#include "why.h"

#include <ftw.h>

#define ATTEMPTS 4

void join_cgroup(void *cgroup)
{
	set_realtime_priority(NULL);
	cgroup_enter(cgroup, 0);
}

struct cgroup *create_cgroup_with_quota(void)
{
	struct cgroup *const limited = cgroup_create(cgroup_describe(CGROUP_CPU, "limited"));
	const bool v2 = !access(format_text("%s/cpu.max", limited->directory), F_OK);

	write_file(format_text("%s/%s", limited->directory, v2 ? "cpu.max" : "cpu.cfs_quota_us"),
		   "5000");
	/*
	 * A high weight ensures that unrelated processes delay the cgroup less than the quota does.
	 */
	write_file(format_text("%s/../%s", limited->directory, v2 ? "cpu.weight" : "cpu.shares"),
		   "%d", v2 ? 10000 : 100000);
	return limited;
}

static void release_json(void *json)
{
	json_decref(json);
}

static const char *format_json(const json_t *json)
{
	char *const text = json_dumps(json, 0);

	defer_cleanup(free, text);
	return text;
}

static const json_t *parse_diagnosis(struct process *probed)
{
	json_t *const diagnosis = json_loads(get_stdout(probed), 0, NULL);

	if (probed->status != 0 || !diagnosis)
		fail_test("status %d: %s%s", probed->status, get_stdout(probed),
			  get_stderr(probed));
	defer_cleanup(release_json, diagnosis);
	if (getenv("PROBED_TEST_VERBOSE"))
		print_message("%s\n", format_json(json_object_get(diagnosis, "findings")));
	return diagnosis;
}

static bool is_json_string_equal(const json_t *string, const char *value)
{
	return json_is_string(string) && !strcmp(json_string_value(string), value);
}

static bool is_self_contention(const json_t *finding)
{
	return is_json_string_equal(json_object_get(finding, "cause"), "cpu_contention") &&
	       is_json_string_equal(json_object_get(finding, "blame"), "self");
}

static bool is_unrelated_process_blamed(const json_t *diagnosis)
{
	const json_t *const first = json_array_get(json_object_get(diagnosis, "findings"), 0);
	const char *const culprit = json_string_value(json_object_get(first, "culprit")) ?: "";

	return is_json_string_equal(json_object_get(first, "cause"), "cpu_contention") &&
	       !is_self_contention(first) && !strstr(culprit, make_unique_comm(""));
}

/* The kernel occasionally runs normal tasks ahead of real-time tasks, which invalidates a run. */
const json_t *run_diagnosis(const char *const *argv)
{
	const json_t *diagnosis;
	int attempt = 0;

	do
		diagnosis = parse_diagnosis(process_wait(process_launch((struct launch){ argv })));
	while (is_unrelated_process_blamed(diagnosis) && ++attempt < ATTEMPTS);
	return diagnosis;
}

const json_t *get_finding(const json_t *diagnosis, const char *cause)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(diagnosis, "findings"), i, finding)
		if (is_json_string_equal(json_object_get(finding, "cause"), cause))
			return finding;
	fail_test("no finding is %s: %s", cause, format_json(diagnosis));
}

static const json_t *get_finding_at(const json_t *diagnosis, size_t index, const char *cause)
{
	const json_t *const finding = get_finding(diagnosis, cause);

	if (finding != json_array_get(json_object_get(diagnosis, "findings"), index))
		fail_test("finding %zu is not %s: %s", index + 1, cause, format_json(diagnosis));
	return finding;
}

const json_t *assert_first_finding(const json_t *diagnosis, const char *cause)
{
	return get_finding_at(diagnosis, 0, cause);
}

const json_t *assert_first_finding_after_self_contention(const json_t *diagnosis, const char *cause)
{
	const json_t *const first = json_array_get(json_object_get(diagnosis, "findings"), 0);

	return get_finding_at(diagnosis, is_self_contention(first) ? 1 : 0, cause);
}

void assert_no_finding(const json_t *diagnosis)
{
	const json_t *const findings = json_object_get(diagnosis, "findings");

	if (!json_is_array(findings) || json_array_size(findings) ||
	    !record_get_number(diagnosis, "threads"))
		fail_test("expected threads and no finding: %s", format_json(diagnosis));
}

void assert_finding_has(const json_t *finding, const char *key, const char *name)
{
	const json_t *const value = json_object_get(finding, key), *frame;
	size_t i;

	json_array_foreach(value, i, frame)
		if (is_json_string_equal(frame, name))
			return;
	if (!is_json_string_equal(value, name))
		fail_test("%s does not name %s: %s", key, name, format_json(finding));
}

uint64_t get_idle_ns(const json_t *diagnosis, const char *syscall, const char *rule)
{
	const json_t *idle;
	size_t i;

	json_array_foreach(json_object_get(diagnosis, "idle"), i, idle)
		if (is_json_string_equal(json_object_get(idle, "syscall"), syscall) &&
		    is_json_string_equal(json_object_get(idle, "rule"), rule))
			return record_get_number(idle, "time_ns");
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
	return remove(path);
}

static void remove_tree(void *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *create_directory_in(const char *parent)
{
	char *const path = mkdtemp(format_text("%s/probed-test.XXXXXX", parent));

	assert_non_null(path);
	defer_cleanup(remove_tree, path);
	return path;
}
