// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the flamegraph sink's files, parsed by pprof and a browser. */
#include "../../harness/harness.h"

#include <glob.h>
#include <sys/stat.h>

#define STACKS                                            \
	"cpu 300000000 main|handle|parse\n"               \
	"cpu 100000000 main|handle|render|k:page_fault\n" \
	"offcpu 600000000 main|handle|log|k:fsync\n"

#define CONFIG                                                      \
	"interval = '%s'; plugin_path = '%s'; sinks = { " JSON_SINK \
	" flamegraph = { path = '%s'; %s }; }; probes = { replay = { path = '%s'; }; %s };"

static struct process *start_replay(const char *stacks, const char *interval, const char *options,
				    const char *more_probes)
{
	write_file(get_temp_path("stacks"), "%s", stacks);
	return daemon_start(CONFIG, interval, get_build_path("tests/sinks/flamegraph"),
			    get_temp_path("out"), options, get_temp_path("stacks"), more_probes);
}

/* Records `stacks` in exactly one interval, the partial interval at shutdown. */
static void record_stacks(const char *stacks)
{
	daemon_stop(start_replay(stacks, "1h", "", ""));
}

static const char *get_latest_path(const char *name)
{
	return get_temp_path(format_text("out/latest/%s", name));
}

static size_t count_windows(void)
{
	glob_t found;
	const size_t count = glob(get_temp_path("out/*Z"), 0, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	return count;
}

TEST(test_folded_files_contain_each_view)
{
	const char *const cpu =
		"main;handle;parse 300000000\nmain;handle;render;page_fault_[k] 100000000\n";
	const char *const offcpu = "main;handle;log;fsync_[k];[state=sleep] 600000000\n";
	struct stat file;

	record_stacks(STACKS);
	assert_string_equal(read_file(get_latest_path("cpu.folded")), cpu);
	assert_string_equal(read_file(get_latest_path("offcpu.folded")), offcpu);
	assert_string_equal(read_file(get_latest_path("wall.folded")),
			    format_text("%s%s", cpu, offcpu));
	MUST(stat(get_latest_path("wall.folded"), &file));
	assert_int_equal(file.st_mode & S_IRWXO, 0);
}

TEST(test_frame_names_cannot_inject_frames_or_counts)
{
	record_stacks("cpu 5 a;b|\033[31m|leaf 12\n");
	assert_string_equal(read_file(get_latest_path("cpu.folded")), "a:b;\\x1b[31m;leaf_12 5\n");
	assert_int_equal(access(get_latest_path("wall.folded"), F_OK), -1);
}

TEST(test_overlapping_probes_get_separate_root_frames)
{
	const char *const second = format_text("again = { plugin = 'replay'; path = '%s'; };",
					       get_temp_path("stacks"));

	daemon_stop(start_replay("cpu 5 main\n", "1h", "", second));
	assert_string_equal(read_file(get_latest_path("cpu.folded")),
			    "[cpu_probe=again];main 5\n[cpu_probe=replay];main 5\n");
}

TEST(test_window_sums_its_intervals)
{
	struct process *const probed = start_replay("cpu 7 main\n", "10ms", "", "");

	wait_until(get_total(probed, "cpu_stacks") >= 70);
	daemon_stop(probed);
	assert_int_equal(parse_number_after(read_file(get_latest_path("cpu.folded")), "main", 0),
			 get_total(probed, "cpu_stacks"));
}

TEST(test_rotation_removes_old_windows_and_keeps_other_files)
{
	struct process *probed;

	create_temp_dir("out");
	create_temp_dir("out/2020-01-01T00-00-00.000Z");
	write_file(get_temp_path("out/2020-01-01T00-00-00.000Z/notes.txt"), "mine");
	probed = start_replay("cpu 1 main\n", "20ms", "window = '20ms'; keep = 3;", "");
	wait_until(get_total(probed, "cpu_stacks") >= 20 && count_windows() == 4);
	daemon_stop(probed);
	assert_int_equal(count_windows(), 4);
	assert_string_equal(read_file(get_temp_path("out/2020-01-01T00-00-00.000Z/notes.txt")),
			    "mine");
}

TEST(test_window_is_retained_while_directory_is_unwritable)
{
	struct process *const probed = start_replay("cpu 1 main\n", "10ms", "", "");

	wait_until(count_windows() == 1);
	MUST(rename(get_temp_path("out"), get_temp_path("away")));
	wait_until(!symlink("/nonexistent/nowhere", get_temp_path("out")) ||
		   rename(get_temp_path("out"),
			  get_temp_path(format_text("away%ju", (uintmax_t)get_time_ns()))));
	wait_until(get_total(probed, "sink_errors sink=flamegraph"));
	MUST(unlink(get_temp_path("out")));
	daemon_stop(probed);
	assert_int_equal(parse_number_after(read_file(get_latest_path("cpu.folded")), "main", 0),
			 get_total(probed, "cpu_stacks"));
}

/*
 * Each write attempt fails at its last step, so the sink backs off for several intervals between
 * attempts.
 */
TEST(test_write_outage_is_logged_once)
{
	struct process *probed;

	create_temp_dir("out");
	create_temp_dir("out/latest");
	probed = start_replay(STACKS, "10ms", "", "");
	wait_until(get_total(probed, "sink_errors sink=flamegraph") > 3);
	assert_int_equal(count_occurrences(get_stderr(probed), "cannot write"), 1);
	assert_lacks(get_stderr(probed), "writing again");
}

TEST(test_missing_parent_directory_fails_startup)
{
	const char *const config = write_config_file("sinks = { flamegraph = { path = '%s'; }; };",
						     get_temp_path("no/such"));
	struct process *const probed = run_command(PROBED, "-c", config);

	assert_int_equal(probed->status, 1);
	assert_contains(get_stderr(probed), "No such file or directory");
}

#define LATE_STACK_NS 1000000000

/*
 * Returns `count` distinct stacks of 1 ms. Interleaved with the last 2,000 is one stack that totals
 * 1 s.
 */
static const char *generate_stacks(unsigned int count, unsigned int depth)
{
	char *const text = allocate_zeroed((size_t)count * (depth + 4) * 16), *end = text;

	for (unsigned int i = 0; i < count; i++) {
		end += sprintf(end, "cpu 1000000 main|f%u", i);
		for (unsigned int level = 0; level < depth; level++)
			end += sprintf(end, "|g%u", (i * 2654435761U >> level % 24) % 5000);
		*end++ = '\n';
		if (i >= count - 2000)
			end += sprintf(end, "cpu %d main|late\n", LATE_STACK_NS / 2000);
	}
	return text;
}

struct folded_summary {
	uint64_t line_count, total, max_small_value;
};

static struct folded_summary summarize_folded(const char *name)
{
	struct folded_summary summary = { 0 };
	char *text = read_file(get_latest_path(name));

	for (const char *line; (line = strsep(&text, "\n")) && *line; summary.line_count++) {
		const uint64_t value = strtoull(strrchr(line, ' '), NULL, 10);

		summary.total += value;
		if (!strncmp(line, "main;f", strlen("main;f")) && value > summary.max_small_value)
			summary.max_small_value = value;
	}
	return summary;
}

static void assert_late_stack_is_kept(unsigned int stack_count, uint64_t limit)
{
	const struct folded_summary summary = summarize_folded("cpu.folded");
	const uint64_t expected_total = stack_count * MS + LATE_STACK_NS;

	assert_int_equal(summary.total, expected_total);
	assert_in_range(summary.line_count, limit, limit + 1);
	assert_int_equal(summary.max_small_value, MS);
	assert_in_range(
		parse_number_after(read_file(get_latest_path("cpu.folded")), "main;late", 0),
		LATE_STACK_NS - expected_total / limit, LATE_STACK_NS);
}

/* Omits the stdout sink, which would print every stack. */
static struct process *start_large_replay(const char *stacks, unsigned int max_series)
{
	write_file(get_temp_path("stacks"), "%s", stacks);
	return daemon_start("interval = '1h'; plugin_path = '%s';"
			    "sinks = { flamegraph = { path = '%s'; }; };"
			    "probes = { replay = { path = '%s'; max_series = %u; }; };",
			    get_build_path("tests/sinks/flamegraph"), get_temp_path("out"),
			    get_temp_path("stacks"), max_series);
}

TEST(test_full_interval_keeps_a_large_stack_that_arrives_late)
{
	daemon_stop(start_large_replay(generate_stacks(20000, 0), 1024));
	assert_late_stack_is_kept(20000, 16384);
}

TEST(test_full_window_keeps_a_large_stack_that_arrives_late)
{
	daemon_stop(start_large_replay(generate_stacks(60000, 0), 4096));
	assert_late_stack_is_kept(60000, 50000);
}

TEST(test_sigterm_writes_a_large_window)
{
	daemon_stop(start_large_replay(generate_stacks(45000, 60), 4096));
	assert_int_equal(summarize_folded("cpu.folded").total, 45000 * MS + LATE_STACK_NS);
	assert_contains(read_file(get_latest_path("flamegraph.html")), "</html>");
}

TEST(test_exit_status_is_1_if_the_last_window_cannot_be_written)
{
	struct process *const probed = start_replay(STACKS, "1h", "", "");

	write_file(get_temp_path("out"), "not a directory");
	assert_int_equal(process_kill(probed, SIGTERM)->status, 1);
	assert_contains(get_stderr(probed), "Not a directory");
}

/* Returns the config text for an instance of replay.so. */
static const char *format_probe(const char *name, const char *stacks, const char *filter)
{
	write_file(get_temp_path(name), "%s", stacks);
	return format_text("%s = { plugin = 'replay'; path = '%s'; %s };", name,
			   get_temp_path(name), filter);
}

TEST(test_wall_view_omits_probes_with_different_filters)
{
	daemon_stop(start_replay("cpu 5 host\n", "1h", "",
				 format_probe("waits", "offcpu 7 api\n", "comm = 'api';")));
	assert_string_equal(read_file(get_latest_path("offcpu.folded")), "api;[state=sleep] 7\n");
	assert_int_equal(access(get_latest_path("wall.folded"), F_OK), -1);
	assert_lacks(read_file(get_latest_path("flamegraph.html")), "Wall time");
}

TEST(test_each_filter_has_its_own_wall_view)
{
	daemon_stop(start_replay(
		"cpu 5 host\noffcpu 6 host\n", "1h", "",
		format_text("%s%s", format_probe("runs", "cpu 3 api\n", "comm = 'api';"),
			    format_probe("waits", "offcpu 7 api\n", "comm = 'api';"))));
	assert_string_equal(read_file(get_latest_path("wall.runs.waits.folded")),
			    "api 3\napi;[state=sleep] 7\n");
	assert_int_equal(summarize_folded("wall.replay.replay.folded").total, 11);
	assert_int_equal(access(get_latest_path("wall.folded"), F_OK), -1);
}

TEST(test_reload_that_changes_a_filter_removes_the_wall_view)
{
	struct process *const probed = start_replay("cpu 5 host\n", "10ms", "",
						    format_probe("waits", "offcpu 7 host\n", ""));

	wait_until(!access(get_latest_path("wall.folded"), F_OK));
	daemon_reload(probed, CONFIG, "10ms", get_build_path("tests/sinks/flamegraph"),
		      get_temp_path("out"), "", get_temp_path("stacks"),
		      format_probe("waits", "offcpu 7 api\n", "comm = 'api';"));
	daemon_stop(probed);
	assert_int_equal(access(get_latest_path("wall.folded"), F_OK), -1);
}

TEST(test_release_0_1_0_windows_and_custom_views_are_rotated)
{
	static const char *const names[] = { "cpu.folded",     "cpu.pb.gz",   "offcpu.folded",
					     "offcpu.pb.gz",   "wall.folded", "wall.pb.gz",
					     "flamegraph.html" };
	struct process *probed;

	create_temp_dir("out");
	create_temp_dir("out/2020-01-01T00-00-00.000Z");
	for (size_t i = 0; i < COUNT_OF(names); i++)
		write_file(get_temp_path(format_text("out/2020-01-01T00-00-00.000Z/%s", names[i])),
			   "old");
	MUST(symlink("2020-01-01T00-00-00.000Z", get_temp_path("out/latest")));
	probed = start_replay("allocated 1 main\n", "20ms", "window = '20ms'; keep = 2;", "");
	wait_until(get_total(probed, "allocated_stacks") >= 10);
	daemon_stop(probed);
	assert_int_equal(count_windows(), 2);
	assert_int_equal(access(get_temp_path("out/2020-01-01T00-00-00.000Z"), F_OK), -1);
}

TEST(test_go_tool_pprof_reads_profile)
{
	struct process *pprof;

	record_stacks(STACKS);
	pprof = run_command("go", "tool", "pprof", "-traces", get_latest_path("wall.pb.gz"));
	assert_int_equal(pprof->status, 0);
	assert_contains(get_stdout(pprof), "Type: wall");
	assert_contains(get_stdout(pprof),
			"300ms   parse\n             handle\n             main\n");
	assert_contains(get_stdout(pprof), "state:  sleep\n");
	assert_contains(get_stdout(pprof), "600ms   fsync\n             log\n");
	pprof = run_command("go", "tool", "pprof", "-top", get_latest_path("cpu.pb.gz"));
	assert_contains(get_stdout(pprof), "of 400ms total");
}

/* Opens the page with `script` appended. The returned DOM holds the values passed to report(). */
static const char *run_in_browser(const char *script)
{
	const char *const page = get_temp_path("page.html");
	struct process *browser;

	write_file(
		page,
		"%s<script>const values = []; const report = text => values.push(text);"
		"const frame = name => [...graph.children].find(box => box.textContent === name);"
		"%s; document.body.textContent = values.join('|');</script>",
		read_file(get_latest_path("flamegraph.html")), script);
	browser = run_command("chromium", "--headless", "--disable-gpu", "--disable-quic",
			      "--no-first-run", "--disable-background-networking",
			      "--disable-component-update", "--disable-sync",
			      "--host-resolver-rules=MAP * ~NOTFOUND",
			      format_text("--user-data-dir=%s", create_temp_dir("browser")),
			      geteuid() ? "--incognito" : "--no-sandbox", "--dump-dom",
			      format_text("file://%s", page));
	assert_int_equal(browser->status, 0);
	return get_stdout(browser);
}

TEST(test_html_page_zooms_searches_and_escapes_names)
{
	record_stacks(STACKS "offcpu 250000000 main|</script><img src=x onerror=alert(1)>\n");
	assert_contains(
		run_in_browser(
			"report(frame('parse').style.width);"
			"frame('handle').click(); report(frame('parse').style.width);"
			"search.value = 'REN'; search.oninput(); report(byId('found').textContent);"
			"report(frame('render').className); report(frame('log').className);"
			"byId('reset').click(); report(frame('log').style.width);"
			"report(document.images.length); report(!!frame('<' + '/script><img src=x onerror=alert(1)>'));"
			"buttons[1].click(); report(frame('parse').style.width); report(!frame('log'))"),
		"<body>24%|30%|Found: 100 ms, 8.0%|match||48%|0|true|75%|true");
}

TEST(test_custom_stack_metric_has_its_own_view)
{
	record_stacks(STACKS "allocated 3072 main|grow\nallocated 1024 main|copy\n");
	assert_string_equal(read_file(get_latest_path("metric.replay.allocated_stacks.folded")),
			    "main;grow 3072\nmain;copy 1024\n");
	assert_int_equal(summarize_folded("wall.folded").total, SECOND);
	assert_contains(
		get_stdout(run_command("go", "tool", "pprof", "-top",
				       get_latest_path("metric.replay.allocated_stacks.pb.gz"))),
		"of 4kB total");
	assert_contains(run_in_browser("buttons[3].click(); report(buttons[3].textContent);"
				       "frame('grow').click(); report(byId('detail').textContent)"),
			"<body>allocated_stacks (replay)|grow (/bin/app): 3072 bytes, 75.0%");
}
