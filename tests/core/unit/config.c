// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"
#include "base/cgroup.h"
#include "base/memory.h"
#include "options/address.h"
#include "options/duration.h"
#include "unit.h"

#include <errno.h>
#include <string.h>

static void test_duration_formats_are_parsed(void **state)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = {
		{ "20ms", 20000000 },
		{ " 20 ms ", 20000000 },
		{ "20\u00a0ms", 20000000 },
		{ "1.5s", 1500000000 },
		{ ".1s", 100000000 },
		{ "500\u00b5s", 500000 },
		{ "500\u03bcs", 500000 },
		{ "500us", 500000 },
		{ "1m30s", 90000000000 },
		{ "2 Minutes", 120000000000 },
		{ "0", 0 },
		{ "0.000000001s", 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t ns = 7;

		assert_int_equal(duration_parse(cases[i].text, &ns), 0);
		assert_int_equal(ns, cases[i].ns);
	}
}

static void test_invalid_durations_are_rejected(void **state)
{
	uint64_t ns;

	for (const char *const *text = PROBED_NAMES("", "10", "ms", "1,5s", "-1s", "1..5s", "1e3s",
						    "1s5", "1s0", "3 weeks");
	     *text; text++)
		assert_int_equal(duration_parse(*text, &ns), -EINVAL);
	for (const char *const *text = PROBED_NAMES("0.1ns", "9999999d", "99999999999999999999ns");
	     *text; text++)
		assert_int_equal(duration_parse(*text, &ns), -ERANGE);
}

static void test_bom_line_endings_and_comments_are_normalized(void **state)
{
	const char *const *text =
		PROBED_NAMES("\ufeffinterval = \"2s\";\r\n", "# a\rinterval = \"2s\";\r",
			     "interval = \"2s\"; # last", "interval\u00a0=\u00a0\"2s\"/* \" */",
			     "plugin_path = [ \"/a\", ]; interval : \"2\"\n\"s\" // b");

	for (; *text; text++) {
		AUTO(error_list_free) struct error_list problems = { 0 };
		AUTO_CONFIG struct config *config = config_load_global_options(
			&(struct config_source){ "x", *text }, &problems);

		assert_non_null(config);
		assert_int_equal(config->options.interval, 2 * PROBED_SECOND);
	}
}

static void test_input_that_libconfig_misparses_is_rejected(void **state)
{
	static const char *const cases[][2] = {
		{ "\n/* interval = \"2s\";", "x:2: this comment is never closed" },
		{ "\n\n\" interval = \"2s\";", "x:3: " },
		{ "plugin_path = [ \"a\" \"b\" ];", "a comma is missing" },
		{ "interval = 010;", "octal" },
		{ "interval = 99999999999999999999;", "too large" },
		{ "interval = 4294967297;", "not 4294967297" },
		{ "interval = 1e999;", "must be a duration" },
		{ "interval = 10s;", "needs quotes" },
		{ "interval = \"1\\x00s\";", "cannot hold" },
		{ "interval = \"\\d\";", "unknown escape \\d" },
		{ "interval = '2s';", "wrong kind of quotes" },
		{ "a={a={a={a={a={a={a={a={a={a={a={a={a={a={a={a={a={", "limit of 16" },
		{ "api.v1 = { };", "api.v1 is not a name" },
		{ "9p = { };", "9p is not a name" },
		{ "caf\u00e9 = { };", "is not a name" },
		{ "probes { };", "expected = and a value before {" },
		{ "intervall = \"2s\";", "did you mean \"interval\"" },
		{ "@include \"/\"", "it is a directory" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(error_list_free) struct error_list problems = { 0 };

		assert_null(config_load_global_options(&(struct config_source){ "x", cases[i][0] },
						       &problems));
		if (!strstr(problems.lines.data, cases[i][1]))
			fail_msg("%s gave: %s", cases[i][0], problems.lines.data);
	}
}

static void test_cgroup_paths_are_normalized(void **state)
{
	AUTO_TEXT struct probed_text text = { 0 };
	struct probed_path path;

	assert_int_equal(cgroup_path_parse("a//b/./", &path), 0);
	cgroup_path_format(&path, &text);
	assert_string_equal(text.data, "/a/b");
	assert_int_equal(cgroup_path_parse("/a/../b", &path), -EINVAL);
	assert_int_equal(cgroup_path_parse("1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16/17", &path),
			 -EINVAL);
}

static void test_ambiguous_addresses_are_rejected(void **state)
{
	struct address address;

	for (const char *const *text = PROBED_NAMES(
		     "010.0.0.1:1", "tcp://192.168.1.010:1", "10.1:1", "0x7f.1:1", "8125:8125",
		     "127.0.0.1:9769/metrics", "unix:/run/a", "udp:///a:1");
	     *text; text++)
		if (!address_parse(*text, PROBED_UDP, &address))
			fail_msg("%s was accepted", *text);
	assert_null(address_parse("10.0.0.1:1", PROBED_UDP, &address));
	assert_int_equal(ntohl(address.endpoint.v4.sin_addr.s_addr), 0x0a000001);
	assert_null(address_parse(":8125", PROBED_UDP, &address));
	assert_int_equal(ntohl(address.endpoint.v4.sin_addr.s_addr), INADDR_LOOPBACK);
	assert_null(address_parse("./a:1", PROBED_UDP, &address));
	assert_string_equal(address.endpoint.local.sun_path, "./a:1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_duration_formats_are_parsed),
		cmocka_unit_test(test_invalid_durations_are_rejected),
		cmocka_unit_test(test_bom_line_endings_and_comments_are_normalized),
		cmocka_unit_test(test_input_that_libconfig_misparses_is_rejected),
		cmocka_unit_test(test_cgroup_paths_are_normalized),
		cmocka_unit_test(test_ambiguous_addresses_are_rejected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
