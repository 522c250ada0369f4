// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the stdout sink in both formats, and of routing to sinks. */
#include "../harness/harness.h"

#include <pty.h>
#include <sys/syscall.h>

#define TEXT(probes) "interval = '1h'; probes = { " probes " };"
#define COUNTER "syscall-count = { pid = %1$d; syscalls = 'getppid'; by = 'comm'; };"
#define TIMER "syscall-latency = { pid = %1$d; };"

/* Any local user can give a process these names. */
static const struct {
	const char *comm, *label;
} hostile[] = {
	{ "a\"b\\c", "a\"b\\c" },
	{ "line\nbreak", "line\nbreak" },
	{ "\x1b[31mred", "\x1b[31mred" },
	{ "bad\xff\xfe", "bad\\xff\\xfe" },
	{ "bad\xfe\xff", "bad\\xfe\\xff" },
	{ "\xc2\x9bg", "\xc2\x9bg" },
	{ "%s%n", "%s%n" },
	{ "żółć", "żółć" },
};

static void call_under_hostile_names(void *unused)
{
	for (size_t i = 0; i < COUNT_OF(hostile); i++) {
		set_comm(hostile[i].comm);
		call_getppid(i + 1);
	}
}

static struct process *finish_and_stop(struct process *probed, struct process *work)
{
	workload_finish(work);
	daemon_stop(probed);
	return probed;
}

static void assert_escaped(const char *text)
{
	assert_lacks(text, "\x1b");
	assert_lacks(text, "\xc2\x9b");
	assert_lacks(text, "\xff");
	assert_lacks(text, "line\nbreak");
}

ROOT_TEST(test_hostile_names_round_trip_in_json)
{
	struct process *work = workload_start(call_under_hostile_names, NULL);
	struct process *probed =
		finish_and_stop(daemon_start(WITH_PROBES(COUNTER), work->pid), work);
	const json_t *all = get_records(probed, "syscall_calls"), *record;
	size_t index;

	for (size_t i = 0; i < COUNT_OF(hostile); i++) {
		uint64_t calls = 0;

		json_array_foreach(all, index, record)
			if (strcmp(record_get_label(record, "comm"), hostile[i].label) == 0)
				calls += record_get_number(record, "value");
		assert_int_equal(calls, i + 1);
	}
	assert_escaped(get_stdout(probed));
}

ROOT_TEST(test_hostile_names_are_escaped_in_text)
{
	struct process *work = workload_start(call_under_hostile_names, NULL);
	struct process *probed =
		daemon_start("sinks = { stdout = { top = 20; }; };" TEXT(COUNTER), work->pid);
	const char *text = get_stdout(finish_and_stop(probed, work));

	assert_escaped(text);
	assert_contains(text, "[31mred");
	assert_contains(text, "żółć");
}

static void call_and_sleep(void *unused)
{
	call_getppid(1234);
	for (int i = 0; i < 5; i++)
		sleep_for_ns(2 * MS);
}

static void check_histogram(const json_t *record)
{
	const json_t *bucket;
	uint64_t count = 0, edge = 0;
	size_t i;

	json_array_foreach(json_object_get(record, "buckets"), i, bucket) {
		assert_true((uint64_t)json_integer_value(json_array_get(bucket, 0)) > edge);
		edge = json_integer_value(json_array_get(bucket, 0));
		count += json_integer_value(json_array_get(bucket, 1));
	}
	assert_true(count > 0);
	assert_int_equal(record_get_number(record, "count"), count);
	assert_int_equal(record_get_number(record, "max_ns"), edge);
	assert_in_range(record_get_number(record, "p90_ns"), record_get_number(record, "p50_ns"),
			record_get_number(record, "p99_ns"));
	assert_in_range(record_get_number(record, "p99_ns"), 1, edge);
	assert_in_range(record_get_number(record, "sum_ns"), 1, count * edge);
	assert_string_equal(json_string_value(json_object_get(record, "unit")), "ns");
}

ROOT_TEST(test_json_histograms_are_consistent_and_omit_idle_series)
{
	const uint64_t start_ns = get_time_ns();
	struct process *work = workload_start(call_and_sleep, NULL);
	struct process *probed = finish_and_stop(
		daemon_start("sinks = { " JSON_SINK " };" TEXT(TIMER), work->pid), work);
	const json_t *all = get_records(probed, "syscall_latency type=histogram"), *record;
	size_t i;

	assert_true(json_array_size(all) >= 2);
	json_array_foreach(all, i, record) {
		check_histogram(record);
		assert_in_range(record_get_number(record, "interval_ns"), 10 * MS,
				get_time_ns() - start_ns);
	}
}

ROOT_TEST(test_text_is_default_format)
{
	struct process *work = workload_start(call_and_sleep, NULL);
	const char *text = get_stdout(finish_and_stop(daemon_start(TEXT(TIMER), work->pid), work));

	for (const char *const *part = ARGV("syscall_latency", "count", "p50", "p90", "p99", "max",
					    "1,234", " ms", "getppid", "clock_nanosleep");
	     *part; part++)
		assert_contains(text, *part);
	assert_true(strstr(text, "getppid") < strstr(text, "clock_nanosleep"));
	assert_lacks(text, "\x1b");
}

static void call_under_100_names(void *unused)
{
	for (unsigned int i = 1; i <= 100; i++) {
		set_comm(format_text("name%03u", i));
		call_getppid(i);
	}
}

ROOT_TEST(test_text_shows_only_top_series)
{
	struct process *work = workload_start(call_under_100_names, NULL);
	const char *text =
		get_stdout(finish_and_stop(daemon_start(TEXT(COUNTER), work->pid), work));

	assert_contains(text, "name100");
	assert_true(strstr(text, "name100") < strstr(text, "name099"));
	assert_lacks(text, "name001");
	assert_contains(text, "more");
}

static void wait_briefly_or_long(void *long_waits)
{
	for (unsigned int i = 0; i < 200; i++) {
		const struct timespec wait = { 0, i < *(unsigned int *)long_waits ? 5 * MS : 0 };

		syscall(SYS_ppoll, NULL, 0, &wait, NULL, 0);
	}
}

static const char *get_text_for_waits(unsigned int long_waits)
{
	struct process *work = workload_start(wait_briefly_or_long, &long_waits);

	return get_stdout(finish_and_stop(daemon_start(TEXT(TIMER), work->pid), work));
}

ROOT_TEST(test_text_marks_bimodal_histogram)
{
	assert_contains(get_text_for_waits(50), "two populations");
	assert_lacks(get_text_for_waits(0), "two populations");
}

static void redirect_stdout(void *fd)
{
	MUST(dup2(*(int *)fd, STDOUT_FILENO));
	setenv("TERM", "xterm", 1);
}

static struct process *start_writing_to(int fd, const char *config)
{
	return daemon_launch((struct launch){ .prepare = redirect_stdout, .context = &fd }, config);
}

static bool has_colour_output(int terminal)
{
	char text[4096];
	const ssize_t length = read(terminal, text, sizeof(text));

	return length > 0 && memchr(text, '\x1b', length);
}

ROOT_TEST(test_text_has_colour_on_terminal)
{
	int master, slave;

	MUST(openpty(&master, &slave, NULL, NULL, NULL));
	MUST(fcntl(defer_close(master), F_SETFL, O_NONBLOCK));
	start_writing_to(defer_close(slave),
			 write_config_file("interval = '10ms'; probes = { runq = { }; };"));
	wait_until(has_colour_output(master));
}

/* Creates a full pipe. Returns the write end, and stores the read end in `reader`. */
static int create_full_pipe(int *reader)
{
	char filler[4096];
	int pipe_fds[2];

	memset(filler, ' ', sizeof(filler));
	MUST(pipe2(pipe_fds, O_CLOEXEC));
	for (int left = MUST(fcntl(pipe_fds[1], F_SETPIPE_SZ, 1)); left > 0; left -= sizeof(filler))
		MUST(write(pipe_fds[1], filler, sizeof(filler)));
	*reader = defer_close(pipe_fds[0]);
	return defer_close(pipe_fds[1]);
}

static const char *write_marker_config(const struct process *work)
{
	return write_config_file("interval = '10ms'; probes = { " COUNTER " };\n"
				 "plugin_path = '%2$s'; sinks = { " JSON_SINK " marker = { }; };",
				 work->pid, get_build_path("tests/core/plugins"));
}

static void wait_for_intervals(struct process *probed, size_t count)
{
	count += count_occurrences(get_stderr(probed), "written by");
	wait_until(count_occurrences(get_stderr(probed), "written by") >= count);
}

static void redirect_stdin(void *fd)
{
	MUST(dup2(*(int *)fd, STDIN_FILENO));
}

ROOT_TEST(test_stalled_reader_blocks_nothing_and_loses_no_total)
{
	struct process *work = caller_start(10), *probed, *cat;
	int reader;

	probed = start_writing_to(create_full_pipe(&reader), write_marker_config(work));
	for (int i = 0; i < 40; i++) {
		workload_step(work);
		wait_for_intervals(probed, 2);
	}
	daemon_send_sighup(probed);
	cat = process_launch((struct launch){
		.argv = ARGV("cat"), .prepare = redirect_stdin, .context = &reader });
	wait_until(get_total(cat, "syscall_calls") >= 400);
	daemon_stop(probed);
	assert_int_equal(get_total(cat, "syscall_calls"), 400);
}

ROOT_TEST(test_stalled_reader_does_not_block_shutdown)
{
	struct process *work = caller_start(10), *probed;
	int reader;

	probed = start_writing_to(create_full_pipe(&reader), write_marker_config(work));
	workload_step(work);
	wait_for_intervals(probed, 3);
	daemon_stop(probed);
}

ROOT_TEST(test_closed_reader_does_not_stop_other_sinks)
{
	struct process *work = caller_start(10), *probed;
	int pipe_fds[2];

	MUST(pipe2(pipe_fds, O_CLOEXEC));
	close(pipe_fds[0]);
	probed = start_writing_to(defer_close(pipe_fds[1]), write_marker_config(work));
	workload_step(work);
	wait_for_intervals(probed, 5);
	daemon_stop(probed);
	assert_int_equal(count_occurrences(get_stderr(probed), strerror(EPIPE)), 1);
}

ROOT_TEST(test_sink_receives_only_selected_probes_and_types)
{
	struct process *work = workload_start(call_and_sleep, NULL);
	struct process *probed = daemon_start(
		"sinks = { stdout = { format = 'json'; probes = 'timer'; types = 'counter'; }; };\n"
		"probes = { " COUNTER "\n"
		"timer = { plugin = 'syscall-latency'; pid = %1$d; slower_than = '1ms'; }; };",
		work->pid);

	finish_and_stop(probed, work);
	assert_int_equal(get_total(probed, "syscall_latency_slow syscall=clock_nanosleep"), 5);
	assert_int_equal(json_array_size(get_records(probed, "* type=*")),
			 json_array_size(get_records(probed, "* probe=timer type=counter")));
}
