// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the csv sink, with sqlite as the reader and logrotate for rotation. */
#include "support.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define HEADER \
	"time,probe,type,name,labels,unit,interval_ns,value,count,sum_ns,p50_ns,p90_ns,p99_ns,max_ns,buckets\r\n"
#define CSV get_temp_path("out.csv")
#define CSV_SINK "csv = { path = '%s'; };", CSV

static const char *run_sql_query(const char *path, const char *sql)
{
	struct process *const sqlite =
		run_command("sqlite3", ":memory:", format_text(".import --csv %s t", path), sql);

	assert_string_equal(get_stderr(sqlite), "");
	return get_stdout(sqlite);
}

static uint64_t sum_csv_calls(const char *path)
{
	return sum_lines(read_file_if_exists(path), ",calls,", "}\",,")
		       ? strtoull(run_sql_query(path,
						"select sum(value) from t where name = 'calls'"),
				  NULL, 10)
		       : 0;
}

static void assert_one_header(const char *path)
{
	assert_memory_equal(read_file(path), HEADER, strlen(HEADER));
	assert_int_equal(count_occurrences(read_file(path), HEADER), 1);
}

ROOT_TEST(test_sqlite_reads_workload_total)
{
	struct process *const probed = measure_workload(CSV_SINK);

	daemon_stop(probed);
	assert_string_equal(
		run_sql_query(
			CSV,
			"select sum(count), sum(sum_ns) from t where name = 'syscall_latency'"),
		format_text("%d|%ju\n", WORKLOAD_CALLS,
			    (uintmax_t)get_total_ns(probed, "syscall_latency")));
	assert_string_equal(run_sql_query(CSV,
					  "select sum(b.value ->> 1) from t, json_each(buckets) b "
					  "where name = 'syscall_latency'"),
			    format_text("%d\n", WORKLOAD_CALLS));
}

TEST(test_every_type_has_row_and_names_are_escaped)
{
	struct stat file;

	for (enum feed_metric metric = FEED_CALLS; metric <= FEED_STACKS; metric++)
		feed_samples(metric, 1000, .who = HOSTILE);
	daemon_stop(start_feed_daemon(CSV_SINK));

	assert_one_header(CSV);
	assert_string_equal(run_sql_query(CSV,
					  "select type, unit, value, count, sum_ns, max_ns from t "
					  "where probe = 'feed' order by type"),
			    "counter||1000|||\nevent|ns|1000|||\ngauge|bytes|1000|||\n"
			    "histogram|ns||1|1000|1039\nstack|ns|1000|||\n");
	assert_string_equal(
		run_sql_query(CSV, "select distinct labels ->> 'who' = '=a\"|:,;' || char(10, 27) "
				   "|| '[2J\\xff' from t where probe = 'feed'"),
		"1\n");
	assert_string_equal(
		run_sql_query(CSV, "select labels ->> '$.frames[1]' from t where type = 'stack'"),
		"=work;\"x\"\n");
	assert_null(strpbrk(read_file(CSV), ";\033\xff"));
	MUST(stat(CSV, &file));
	assert_int_equal(file.st_mode & S_IRWXO, 0);
}

TEST(test_second_run_appends_after_partial_row)
{
	write_file(CSV, HEADER "2027-01-02T10:00:10.000Z,feed,counter,calls,\"{\"\"wh");
	feed_samples(FEED_CALLS, 7, .who = "a");
	daemon_stop(start_feed_daemon(CSV_SINK));
	assert_one_header(CSV);
	assert_contains(read_file(CSV), "\"{\"\"wh\"\r\n2");
	assert_contains(read_file(CSV), ",7,,,,,,,\r\n");
}

static void run_logrotate(const char *directives)
{
	write_file(get_temp_path("logrotate.conf"), "%s {\nrotate 2\n%s\n}\n", CSV, directives);
	assert_int_equal(run_command("/usr/sbin/logrotate", "--force", "--state",
				     get_temp_path("state"), get_temp_path("logrotate.conf"))
				 ->status,
			 0);
}

static void check_rotation(bool by_signal)
{
	/*
	 * copytruncate loses rows written during the copy, so only the feed probe is routed to the
	 * file.
	 */
	struct process *const probed =
		start_feed_daemon("csv = { path = '%s'; probes = 'feed'; };", CSV);

	feed_samples(FEED_CALLS, 100, .who = "a");
	wait_until(sum_csv_calls(CSV) == 100);
	if (by_signal) {
		/* The sink reopens the file even though this reload is rejected. */
		write_file(probed->config, "nonsense");
		run_logrotate(format_text("create 0640\npostrotate\nkill -HUP %d\nendscript",
					  probed->pid));
	} else {
		run_logrotate("copytruncate");
	}
	wait_until(!strcmp(read_file(CSV), HEADER));
	feed_samples(FEED_CALLS, 23, .who = "a");
	daemon_stop(probed);

	assert_one_header(CSV);
	assert_one_header(get_temp_path("out.csv.1"));
	assert_int_equal(sum_csv_calls(get_temp_path("out.csv.1")), 100);
	assert_int_equal(sum_csv_calls(CSV), 23);
}

TEST(test_logrotate_with_create)
{
	check_rotation(true);
}

TEST(test_logrotate_with_copytruncate)
{
	check_rotation(false);
}

TEST(test_deleted_file_is_recreated)
{
	struct process *const probed = start_feed_daemon(CSV_SINK);

	MUST(unlink(CSV));
	feed_samples(FEED_CALLS, 5, .who = "a");
	daemon_stop(probed);
	assert_one_header(CSV);
	assert_int_equal(sum_csv_calls(CSV), 5);
}

static void assert_startup_fails(const char *reason)
{
	struct process *const probed =
		run_command(PROBED, "-c", write_config_file("%s", format_feed_config(CSV_SINK)));

	assert_int_equal(probed->status, 1);
	assert_contains(get_stderr(probed), reason);
}

TEST(test_incompatible_file_is_rejected)
{
	write_file(CSV, "time,probe,other\r\n");
	assert_startup_fails("other columns");
	assert_string_equal(read_file(CSV), "time,probe,other\r\n");

	MUST(unlink(CSV));
	MUST(symlink(get_temp_path("target"), CSV));
	assert_startup_fails("symbolic link");
	assert_int_not_equal(access(get_temp_path("target"), F_OK), 0);

	MUST(unlink(CSV));
	MUST(mkfifo(CSV, 0600));
	assert_startup_fails("not a regular file");
}

static void limit_file_size(const struct process *probed, rlim_t size)
{
	MUST(prlimit(probed->pid, RLIMIT_FSIZE, &(struct rlimit){ size, RLIM_INFINITY }, NULL));
}

TEST(test_file_size_limit_leaves_no_partial_row_and_loses_no_total)
{
	struct process *const probed = daemon_start(
		"interval = '50ms'; plugin_path = '%s'; probes = { feed = { path = '%s'; }; };\n"
		"sinks = { csv = { path = '%s'; probes = 'feed'; };\n"
		"stdout = { format = 'json'; probes = 'probed'; types = 'counter'; }; };",
		get_build_path("tests/sinks"), get_temp_path("orders"), CSV);

	wait_until(!strcmp(read_file(CSV), HEADER));
	limit_file_size(probed, 200000);
	feed_samples(FEED_CALLS, 1, .series = 1000, .who = { [0 ... 299] = 'x' });
	wait_until(get_total(probed, "sink_errors sink=csv") > 2);
	wait_until(count_occurrences(read_file(CSV), ",calls,") ==
		   count_occurrences(read_file(CSV), ",1,,,,,,,\r\n"));
	assert_in_range(count_occurrences(read_file(CSV), ",calls,"), 1, 999);

	limit_file_size(probed, RLIM_INFINITY);
	daemon_stop(probed);
	assert_int_equal(sum_csv_calls(CSV), 1000);
	assert_int_equal(count_occurrences(get_stderr(probed), "cannot write"), 1);
}

static void mount_small_disk(void *directory)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount("none", directory, "tmpfs", 0, "size=512k"));
	write_file(format_text("%s/ballast", (char *)directory), "%400000s", "");
}

ROOT_TEST(test_full_disk_leaves_no_partial_row_and_loses_no_total)
{
	const char *const disk = create_temp_dir("disk");
	struct process *const probed = daemon_launch(
		(struct launch){ .prepare = mount_small_disk, .context = (void *)disk },
		write_config_file(
			"%s", format_feed_config("csv = { path = '%s/out.csv'; probes = 'feed'; };",
						 disk)));
	const char *const path = format_text("/proc/%d/root%s/out.csv", probed->pid, disk);

	feed_samples(FEED_CALLS, 1, .series = 1000, .who = { [0 ... 299] = 'x' });
	wait_until(get_total(probed, "sink_errors sink=csv") > 2);
	assert_contains(get_stderr(probed), "No space left on device");

	MUST(unlink(format_text("/proc/%d/root%s/ballast", probed->pid, disk)));
	wait_until(count_occurrences(read_file(path), ",1,,,,,,,\r\n") == 1000);
	assert_int_equal(count_occurrences(read_file(path), "\n"), 1001);
	assert_int_equal(count_occurrences(read_file(path), ",calls,"), 1000);
	assert_one_header(path);
}

TEST(test_stacks_past_the_daily_limit_are_summed_as_other)
{
	const char *const path = get_temp_path("stacks.csv");
	struct process *const probed =
		start_feed_daemon("csv = { path = '%s'; max_stack_mib = 1; };", path);
	const char *rows;

	feed_samples(FEED_STACKS, 1, .series = 10000, .who = "small");
	wait_until(get_total(probed, "stacks") == 10000);
	feed_samples(FEED_CALLS, 3, .who = "a");
	wait_until(get_total(probed, "calls") == 3);
	daemon_stop(probed);
	rows = read_file(path);
	assert_in_range(strlen(rows), 128 << 10, 300 << 10);
	assert_contains(rows, "[other]");
	assert_contains(rows, ",counter,calls,");
	assert_string_equal(
		get_stdout(run_command("awk", "-F,",
				       "/,stack,/ { sum += $(NF - 7) } END { print sum }", path)),
		"10000\n");
}
