// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of config parsing: unusual but valid files are accepted, and errors are reported with their
 * location.
 */
#include "../harness/harness.h"

#include <sched.h>
#include <sys/stat.h>

#define BOM "\xef\xbb\xbf"

static struct process *run_check(const char *path)
{
	return process_wait(process_launch((struct launch){
		.argv = ARGV(PROBED, "check", "-c", path), .prepare = drop_capabilities }));
}

static void assert_config_valid(const char *path)
{
	struct process *checked = run_check(path);

	if (checked->status != 0)
		fail_test("refused:\n%s", read_file(path));
}

static void assert_error_at(const char *path, const char *location, const char *hint)
{
	struct process *checked = run_check(path);

	if (checked->status != 1)
		fail_test("status %d where \"%s\" was expected", checked->status, hint);
	assert_contains(get_stderr(checked), format_text("probed: %s: ", location));
	assert_contains(get_stderr(checked), hint);
	assert_string_equal(get_stdout(checked), "");
}

/* Asserts an error that contains `hint` on line 2 of a config, where `text` starts. */
static void assert_config_error(const char *text, const char *hint)
{
	const char *path = write_config_file("# A comment.\n%s\n", text);

	assert_error_at(path, format_text("%s:2", path), hint);
}

TEST(test_shipped_config_is_valid)
{
	assert_config_valid(get_source_path("etc/probed.conf"));
}

TEST(test_bom_crlf_and_missing_newline_are_accepted)
{
	static const struct {
		const char *before, *after;
	} variants[] = {
		{ BOM "\n", "\n" },	      { "# Windows\r\n", "\r\n" },
		{ BOM "# Both\r\n", "\r\n" }, { "\n", "\n# no newline" },
		{ "\n", " // no newline" },   { "/* it\"s closed */\n", " /* so is this */" },
	};

	for (size_t i = 0; i < COUNT_OF(variants); i++) {
		const char *before = variants[i].before, *after = variants[i].after;
		const char *invalid_path =
			write_config_file("%sinterval = 'soon';%s", before, after);

		assert_config_valid(write_config_file("%sinterval = '1.5s';%s", before, after));
		assert_error_at(invalid_path, format_text("%s:2", invalid_path), "interval");
	}
}

TEST(test_unknown_names_suggest_nearest_valid_name)
{
	assert_config_error("intervall = '1s';", "\"interval\"");
	assert_config_error("probe = { };", "\"probes\"");
	assert_config_error("runq = { };", "inside probes");
	assert_config_error("probes = { runq = { slower_then = '1ms'; }; };", "slower_than");
	assert_config_error("probes = { runq = { by = [ 'cgrup' ]; }; };", "cgroup");
	assert_config_error("probes = { syscall-latncy = { }; };", "syscall-latency");
	assert_config_error("probes = { syscall-count = { syscalls = 'fdatasink'; }; };",
			    "fdatasync");
	assert_config_error("sinks = { stdout = { format = 'jsno'; }; };", "json");
	assert_config_error("sinks = { stdout = { types = 'histgram'; }; };", "histogram");
	assert_config_error("probes = { runq = { }; }; sinks = { stdout = { probes = 'runk'; }; };",
			    "runq");
}

TEST(test_invalid_types_and_values_are_errors)
{
	assert_config_error("interval = 10;", "interval");
	assert_config_error("interval = '10';", "interval");
	assert_config_error("interval = '10 parsecs';", "interval");
	assert_config_error("interval = '-1s';", "interval");
	assert_config_error("interval = '1ms';", "interval");
	assert_config_error("interval = '99999999999999999999s';", "interval");
	assert_config_error("probes = [ 'runq' ];", "probes");
	assert_config_error("probes = { runq = true; };", "runq");
	assert_config_error("probes = { runq = { enabled = 1; }; };", "enabled");
	assert_config_error("probes = { runq = { pid = -1; }; };", "pid");
	assert_config_error("probes = { runq = { max_series = 0; }; };", "max_series");
	assert_config_error("probes = { runq = { max_series = 2.5; }; };", "max_series");
	assert_config_error("probes = { stdout = { }; };", "sink");
	assert_config_error("sinks = { runq = { }; };", "probe");
}

TEST(test_unsupported_probe_options_are_errors)
{
	assert_config_error("probes = { softirq = { pid = 1; }; };", "pid");
	assert_config_error("probes = { softirq = { by = 'comm'; }; };", "cpu only");
	assert_config_error("probes = { softirq = { cgroup = '/web'; }; };", "cgroup");
	assert_config_error("probes = { block = { by = 'process'; }; };", "cgroup and cpu only");
	assert_config_error("probes = { block = { comm = 'dd'; }; };", "comm");
	assert_config_error("probes = { runq = { children = true; }; };", "pid");
	assert_config_error("probes = { syscall-count = { slower_than = '1ms'; }; };",
			    "slower_than");
	assert_config_valid(write_config_file("probes = { block = { by = 'cpu'; }; };"));
}

TEST(test_describe_lists_only_supported_labels)
{
	assert_contains(get_stdout(run_command(PROBED, "describe", "softirq")),
			"by: any of \"cpu\"\n");
	assert_contains(get_stdout(run_command(PROBED, "describe", "block")),
			"by: any of \"cgroup\", \"cpu\"\n");
	assert_contains(get_stdout(run_command(PROBED, "describe", "runq")),
			"by: any of \"comm\", ");
	assert_contains(read_file(get_build_path("man/probed.conf.5")),
			"by\\fR: any of \"comm\", ");
}

TEST(test_all_errors_are_reported_together)
{
	const char *path = write_config_file("intervall = '1s';\n"
					     "probes = { runq = { pid = 'one'; };\n"
					     "           block = { colour = true; }; };\n"
					     "sinks = { stdout = { format = 'xml'; }; };\n");
	const char *report = get_stderr(run_check(path));

	for (int line = 1; line <= 4; line++)
		assert_int_equal(
			count_occurrences(report, format_text("probed: %s:%d: ", path, line)), 1);
}

TEST(test_input_that_libconfig_misparses_is_rejected)
{
	/* Each of these values would wrap around to a valid number. */
	assert_config_error("probes = { runq = { max_series = 4294967396; }; };", "");
	assert_config_error("probes = { runq = { max_series = 0x100000064; }; };", "");
	assert_config_error("probes = { runq = { max_series = 99999999999999999999L; }; };", "");
	/* Each of these unterminated tokens would hide the rest of the file. */
	assert_config_error("interval = '1s'; /* never closed\nprobes = { runq = { }; };",
			    "comment");
	assert_config_error("interval = '1s'; '\nprobes = { runq = { }; };", "string");
	/* libconfig would concatenate or truncate each of these strings. */
	assert_config_error("plugin_path = [ '/opt/a' '/opt/b' ];", "comma");
	assert_config_error("probes = { runq = { comm = 'nginx' 'redis'; }; };", "two strings");
	assert_config_error("probes = { runq = { comm = 'nginx''redis'; }; };", "two strings");
	assert_config_valid(write_config_file("plugin_path = '/opt/'\n  'probed';"));
	assert_config_error("probes = { runq = { comm = 'ng\\x00inx'; }; };", "");
}

TEST(test_nul_byte_is_rejected)
{
	static const char text[] = "interval = \"1s\";\n\0probes = { runq = { }; };\n";
	const char *path = get_temp_path("nul.conf");
	const int fd = defer_close(open(path, O_WRONLY | O_CREAT, 0644));

	MUST(write(fd, text, sizeof(text) - 1));
	assert_error_at(path, format_text("%s:2", path), "NUL");
}

TEST(test_syntax_errors_report_line_number)
{
	assert_config_error("interval = 10s;", "quotes");
	assert_config_error("interval = ;", "expected a value before ;");
	assert_config_error("interval == '1s';", "expected a value before =");
	assert_config_error("interval = probes = { };", "the setting before probes has no value");
	assert_config_error("interval =", "expected a value before the end");
	assert_config_error("interval", "expected = and a value before the end");
	assert_config_error("probes { };", "expected = and a value before {");
	assert_config_error("probes = { runq; };", "expected = and a value before ;");
	assert_config_error("probes = { runq = { blame true; }; };",
			    "expected = and a value before true");
	assert_config_error("probes = { runq = { };; };", "expected a name before ;");
	assert_config_error("probes = { runq = { } { }; };", "expected a semicolon before {");
	assert_config_error("plugin_path = [ '/a',, '/b' ];", "expected a value before ,");
	assert_config_error("plugin_path = [ '/a'; '/b' ];", "expected a comma before ;");
	assert_config_error("interval = '1s'; interval = '2s';", "duplicate");
}

TEST(test_scalar_is_accepted_for_list_option)
{
	assert_config_valid(write_config_file("probes = { runq = { by = 'cpu'; }; };"));
	assert_config_valid(write_config_file("probes = { runq = { by = [ 'cpu', 'comm' ]; }; };"));
	assert_config_valid(write_config_file("probes = { runq = { by = ( 'cpu', 'comm' ); }; };"));
}

TEST(test_includes_are_relative_to_config_file)
{
	const char *inner = format_text("%s/probes.conf", create_temp_dir("conf.d"));
	const char *relative =
		write_config_file("interval = '1s';\n@include 'conf.d/probes.conf'\n");

	write_file(inner, BOM "probes = { runq = { }; };\r\n# no newline");
	assert_config_valid(relative);
	assert_config_valid(write_config_file("@include '%s'\n", inner));
	write_file(inner, "\n\nprobes = { runq = { pdi = 1; }; };\n");
	assert_error_at(relative, format_text("%s:3", inner), "pdi");
}

TEST(test_unreadable_includes_are_errors)
{
	const char *self = get_temp_path("self.conf");

	create_temp_dir("directory");
	MUST(mkfifo(get_temp_path("pipe"), 0644));
	assert_config_error("@include 'absent'", "absent");
	assert_config_error("@include 'directory'", "directory");
	assert_config_error("@include 'pipe'", "pipe");
	write_file(self, "@include \"self.conf\"\n");
	assert_error_at(self, format_text("%s:1", self), "include");
}

TEST(test_unreadable_config_error_names_path)
{
	const char *const paths[] = { get_temp_path("absent.conf"), create_temp_dir("directory") };

	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		struct process *checked = run_check(paths[i]);

		assert_int_equal(checked->status, 1);
		assert_contains(get_stderr(checked), paths[i]);
	}
}

static void sleep_5_ms(void *unused)
{
	sleep_for_ns(5 * MS);
}

ROOT_TEST(test_duration_formats_are_accepted)
{
	static const struct {
		const char *text;
		size_t events;
	} thresholds[] = { { "4 ms", 1 }, { "0.0045s", 1 }, { "500µs", 1 }, { "20.5 s", 0 } };
	struct process *work = workload_start(sleep_5_ms, NULL), *probed;
	const char *probes = "";

	for (size_t i = 0; i < COUNT_OF(thresholds); i++)
		probes = format_text(
			"%s p%zu = { plugin = 'syscall-latency'; pid = %d; slower_than = '%s'; };",
			probes, i, work->pid, thresholds[i].text);
	probed = daemon_start(WITH_PROBES("%s"), probes);
	workload_finish(work);
	daemon_stop(probed);
	for (size_t i = 0; i < COUNT_OF(thresholds); i++)
		assert_int_equal(count_events(probed, "* probe=p%zu syscall=clock_nanosleep", i),
				 thresholds[i].events);
}

static const char *get_check_output(const char *config)
{
	struct process *checked = run_check(write_config_file("%s", config));

	assert_int_equal(checked->status, 0);
	return get_stdout(checked);
}

TEST(test_booleans_take_yes_no_on_off)
{
	for (const char *const *word = ARGV("yes", "on", "Yes", "TRUE", "'yes'", "'true'"); *word;
	     word++)
		assert_contains(get_check_output(format_text(
					"probes = { runq = { enabled = %s; }; };", *word)),
				"valid: 1 probe,");
	for (const char *const *word = ARGV("no", "off", "OFF", "False", "'no'", "'false'"); *word;
	     word++)
		assert_contains(get_check_output(format_text(
					"probes = { runq = { enabled = %s; }; };", *word)),
				"valid: 0 probes,");
}

TEST(test_quotes_are_advised_only_where_they_help)
{
	assert_config_error("sinks = { stdout = { format = json; }; };", "needs quotes: \"json\"");
	assert_config_error("sinks = { stdout = { format = jsno; }; };", "did you mean \"json\"");
	assert_config_error("probes = { runq = { comm = on; }; };", "needs quotes: \"on\"");
	assert_config_error("probes = { runq = { by = [ cpu ]; }; };", "needs quotes: \"cpu\"");
	assert_config_error("sinks = { statsd = { address = udp://127.0.0.1:8125; }; };",
			    "needs quotes: \"udp://127.0.0.1:8125\"");
	assert_config_error("probes = { runq = { blame = maybe; }; };", "must be true or false");
	assert_config_error("probes = { runq = { max_series = 10k; }; };",
			    "must be a whole number");
	assert_config_error("interval = 1.5;", "must be a duration");
}

TEST(test_suggestions_are_valid_when_followed)
{
	assert_config_error("probes = { syscall-count = { syscalls = 'pread'; }; };",
			    "\"pread64\"?");
	assert_config_error("probes = { syscall-count = { syscalls = 'pwrite'; }; };",
			    "\"pwrite64\"?");
	/* softirq does not support pid. */
	assert_lacks(
		get_stderr(run_check(write_config_file("probes = { softirq = { pids = 1; }; };"))),
		"\"pid\"?");
}

TEST(test_comm_that_can_match_nothing_is_reported)
{
	assert_config_error("probes = { runq = { comm = 'nginx*'; }; };", "wildcard");
	assert_contains(get_stderr(run_check(write_config_file(
				"probes = { runq = { comm = '/usr/sbin/nginx'; }; };"))),
			"did you mean \"nginx\"?");
	assert_string_equal(get_stderr(run_check(write_config_file(
				    "probes = { runq = { comm = 'ksoftirqd/0'; }; };"))),
			    "");
}

static void scrape_in_new_network_namespace(void *unused)
{
	struct process *probed;

	MUST(unshare(CLONE_NEWNET));
	assert_int_equal(run_command("busybox", "ip", "link", "set", "lo", "up")->status, 0);
	probed = daemon_start("sinks = { prometheus = { address = ':9769'; }; };");
	for (const char *const *host = ARGV("127.0.0.1", "127.0.0.2"); *host; host++)
		assert_int_equal(run_command("curl", "-sf", "--noproxy", "*",
					     format_text("http://%s:9769/metrics", *host))
					 ->status,
				 0);
	daemon_stop(probed);
}

ROOT_TEST(test_port_without_host_listens_on_every_address)
{
	workload_finish(workload_start(scrape_in_new_network_namespace, NULL));
}
