// SPDX-License-Identifier: BSD-2-Clause
/* Tests that the man pages and shell completion match the program. */
#include "../harness/harness.h"

/* Returns the man page source, with roff's \- replaced by a plain hyphen. */
static const char *read_man_page(const char *name)
{
	return get_stdout(
		run_command("sed", "s/\\\\-/-/g", get_build_path(format_text("man/%s", name))));
}

TEST(test_man_page_lists_every_command_and_flag)
{
	const char *page = read_man_page("probed.8");
	char *help = format_text("%s", get_stdout(run_command(PROBED, "--help")));
	char name[32];

	for (const char *line; (line = strsep(&help, "\n"));) {
		const char *flag = strstr(line, " --");

		if (!strncmp(line, "  probed ", 9) && sscanf(line + 9, "%31[a-z]", name) == 1)
			assert_contains(strstr(page, ".SH COMMANDS"), format_text(" %s", name));
		if (flag && sscanf(flag, " --%31[a-z-]", name) == 1)
			assert_contains(strstr(page, ".SH OPTIONS"), format_text("--%s", name));
	}
}

TEST(test_config_reference_is_generated_from_option_tables)
{
	const char *page = read_man_page("probed.conf.5");

	assert_contains(page, "\\fBinterval\\fR: a duration");
	assert_contains(strstr(page, ".SH PROBES"), ".SS syscall-latency\n");
	assert_contains(strstr(page, ".SH SINKS"), "default \"127.0.0.1:8125\"");
	assert_int_equal(count_occurrences(page, "\\fBmax_series\\fR:"), 1);
	assert_int_equal(count_occurrences(page, "\\fBenabled\\fR:"), 2);
}

/* Returns the completions for `line`, each surrounded by spaces. */
static const char *get_completions(const char *line)
{
	static const char script[] =
		". /usr/share/bash-completion/bash_completion; . \"$0\";"
		"COMP_LINE=\"$1 $2\" COMP_POINT=${#COMP_LINE};"
		"COMP_WORDS=($COMP_LINE); [[ $2 == *' ' ]] && COMP_WORDS+=('');"
		"COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
		"_probed \"$1\"; printf ' %s ' \"${COMPREPLY[*]}\"";

	return get_stdout(run_command("bash", "-c", script,
				      get_source_path("etc/completion/probed"), PROBED, line));
}

TEST(test_completion_offers_commands_plugins_and_options)
{
	assert_string_equal(get_completions("rel"), " reload ");
	assert_string_equal(get_completions("status --so"), " --socket ");
	assert_string_equal(get_completions("describe stats"), " statsd ");
	assert_string_equal(get_completions("run -d 5 block,ru"), " block,runq ");
	assert_string_equal(get_completions("run runq -o bla"), " blame= ");
	assert_string_equal(get_completions("run -d5 --format=json ru"), " runq ");
	assert_lacks(get_completions("run "), "statsd");
}

/* Newer headers redirect strtol() and the like to __isoc23_ variants, which older ones do not. */
TEST(test_binaries_need_only_glibc_2_34)
{
	const char *symbols = get_stdout(run_command(
		"sh", "-c",
		"cd \"$0\" && objdump -T probed probed-symbols plugins/*.so sinks/*.so | grep GLIBC_ | grep -v __isoc23_",
		get_build_path(".")));

	assert_contains(symbols, "GLIBC_2.34");
	for (int minor = 35; minor < 100; minor++)
		assert_lacks(symbols, format_text("GLIBC_2.%d", minor));
}
