// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of configs at and just past each documented limit, and of configs that are expensive to
 * parse.
 */
#include "../harness/harness.h"

#include <sys/resource.h>

#define MIB (1 << 20)

/*
 * Each case needs a small fraction of this limit. A case with quadratic complexity exceeds the
 * limit.
 */
static void limit_cpu_time(void *unused)
{
	const rlim_t seconds = scale_timeout(3);

	MUST(setrlimit(RLIMIT_CPU, &(struct rlimit){ seconds, seconds }));
}

static struct process *run_check(const char *path)
{
	return process_wait(process_launch((struct launch){
		.argv = ARGV(PROBED, "check", "-c", path), .prepare = limit_cpu_time }));
}

static void assert_config_valid(const char *path)
{
	assert_int_equal(run_check(path)->status, 0);
}

static void assert_config_rejected(const char *path, const char *expected_error)
{
	struct process *const checked = run_check(path);

	assert_int_equal(checked->status, 1);
	assert_contains(get_stderr(checked), expected_error);
	assert_in_range(count_occurrences(get_stderr(checked), "\n"), 1, 51);
}

/* Returns `times` copies of `chunk`, with @ replaced by the index of the copy. */
static const char *repeat_text(const char *chunk, unsigned int times)
{
	char *const text = allocate_zeroed((strlen(chunk) + 10) * times + 1), *end = text;
	const int head = (int)strcspn(chunk, "@");

	for (unsigned int i = 0; i < times; i++)
		end += chunk[head] ? sprintf(end, "%.*s%u%s", head, chunk, i, chunk + head + 1)
				   : sprintf(end, "%s", chunk);
	return text;
}

TEST(test_file_size_limit)
{
	const char *const huge = write_config_file("#");

	assert_config_valid(write_config_file("%s", repeat_text("#", MIB)));
	assert_config_rejected(write_config_file("%s", repeat_text("#", MIB + 1)),
			       "limit of 1 MiB");
	assert_config_rejected(
		write_config_file("@include '%s'", write_config_file("%s", repeat_text("#", MIB))),
		"limit of 1 MiB");
	MUST(truncate(huge, 1L << 36));
	assert_config_rejected(huge, "limit of 1 MiB");
}

TEST(test_value_count_limit)
{
	assert_config_valid(
		write_config_file("plugin_path = [ %s 'a' ];", repeat_text("'a',", 19999)));
	assert_config_rejected(
		write_config_file("plugin_path = [ %s 'a' ];", repeat_text("'a',", 20000)),
		"limit of 20000");
}

TEST(test_nesting_depth_limit)
{
	assert_config_rejected(
		write_config_file("a = %s%s;", repeat_text("(", 16), repeat_text(")", 16)),
		"unknown option");
	assert_config_rejected(
		write_config_file("a = %s%s;", repeat_text("(", 17), repeat_text(")", 17)),
		"limit of 16");
	assert_config_rejected(write_config_file("a = %s", repeat_text("(", MIB / 2)),
			       "limit of 16");
}

TEST(test_include_count_and_depth_limits)
{
	const char *path = write_config_file("#");
	const char *const include = format_text("\n%cinclude '%s'", 1, strrchr(path, '/') + 1);
	char *const many = (char *)repeat_text(include, 1025);

	for (char *mark = many; (mark = strchr(mark, 1));)
		*mark = '@';
	assert_config_valid(write_config_file("%s", many + strlen(include)));
	assert_config_rejected(write_config_file("%s", many), "limit of 1024");
	for (int depth = 1; depth <= 10; depth++)
		path = write_config_file("@include '%s'", path);
	assert_config_valid(path);
	assert_config_rejected(write_config_file("@include '%s'", path), "deeper than 10");
}

TEST(test_instance_count_limit)
{
	static const char *const groups[] = { "p@ = { plugin = 'runq'; };",
					      "p@ = { plugin = 'runq'; enabled = false; };",
					      "p@ = { };" };

	assert_config_valid(write_config_file("probes = { %s };", repeat_text(groups[0], 255)));
	for (size_t i = 0; i < COUNT_OF(groups); i++) {
		assert_config_rejected(
			write_config_file("probes = { %s };", repeat_text(groups[i], 256)),
			"limit of 256");
		assert_config_rejected(
			write_config_file("probes = { %s };", repeat_text(groups[i], 6000)),
			"limit of 256");
	}
}

TEST(test_error_count_limit)
{
	const char *const name = repeat_text("x", 40);

	assert_config_rejected(
		write_config_file("%s", repeat_text(format_text("%s@ = 1;", name), 19000)),
		"limit of 256");
	assert_config_rejected(
		write_config_file(
			"%s",
			repeat_text(format_text("g@ = { %s };",
						repeat_text(format_text("%s@ = 1;", name), 256)),
				    70)),
		"more errors");
	assert_config_rejected(
		write_config_file("probes = { syscall-count = { syscalls = [ %s ]; }; };",
				  repeat_text(format_text("'%s',", name), 19000)),
		"more errors");
	assert_config_rejected(
		write_config_file(
			"probes = { %s }; sinks = { stdout = { probes = [ %s ]; }; };",
			repeat_text(format_text("%s@ = { plugin = 'runq'; };", name), 250),
			repeat_text(format_text("'%s',", name), 19000)),
		"more errors");
}

TEST(test_long_repetitive_input_is_rejected_in_linear_time)
{
	assert_config_rejected(write_config_file("%s", repeat_text("a/**/", MIB / 5)),
			       "syntax error");
	assert_config_rejected(write_config_file("%s", repeat_text("a\u00a0", MIB / 3)),
			       "syntax error");
	assert_config_rejected(write_config_file("%s", repeat_text(";\n", MIB / 2)),
			       "syntax error");
	assert_config_rejected(write_config_file("interval = %s;", repeat_text("'a'\n", MIB / 5)),
			       "must be a duration");
	assert_config_rejected(write_config_file("%s = 1;", repeat_text("a", MIB - 9)), ".conf:1");
}
