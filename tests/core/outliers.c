// SPDX-License-Identifier: BSD-2-Clause
/* Tests of slower_than and max_events. */
#include "../harness/harness.h"

#include <time.h>

struct timed_sleep {
	uint64_t length, elapsed_ns;
	time_t start_time;
};

static void run_timed_sleep(void *context)
{
	struct timed_sleep *timed_sleep = context;

	set_comm("sleeper");
	timed_sleep->start_time = time(NULL);
	timed_sleep->elapsed_ns = get_time_ns();
	sleep_for_ns(timed_sleep->length);
	timed_sleep->elapsed_ns = get_time_ns() - timed_sleep->elapsed_ns;
}

static time_t parse_record_time(const json_t *record)
{
	const char *text = json_string_value(json_object_get(record, "time"));
	struct tm fields = { 0 };

	assert_non_null(strptime(text, "%Y-%m-%dT%H:%M:%S.", &fields));
	return timegm(&fields);
}

ROOT_TEST(test_slow_call_emits_immediate_event_with_task_labels)
{
	struct timed_sleep *timed_sleep = allocate_shared(sizeof(*timed_sleep));
	struct process *work = workload_start(run_timed_sleep, timed_sleep);
	const struct cgroup *web = cgroup_new("web");
	struct process *probed = daemon_start(
		"interval = '1h'; sinks = { " JSON_SINK " }; probes = {\n"
		"low = { plugin = 'syscall-latency'; pid = %1$d; slower_than = '20ms'; };\n"
		"high = { plugin = 'syscall-latency'; pid = %1$d; slower_than = '20s'; };\n};",
		work->pid);
	const char *event_selector = "syscall_latency probe=low type=event syscall=clock_nanosleep";
	const json_t *event;

	timed_sleep->length = 21 * MS;
	cgroup_enter(web, work->pid);
	workload_finish(work);
	wait_until(count_events(probed, "%s", event_selector) == 1);
	daemon_stop(probed);

	event = json_array_get(get_records(probed, "%s", event_selector), 0);
	assert_in_range(record_get_number(event, "value"), timed_sleep->length,
			timed_sleep->elapsed_ns);
	assert_in_range(parse_record_time(event), timed_sleep->start_time - 1, time(NULL) + 1);
	assert_string_equal(record_get_label(event, "pid"), format_text("%d", work->pid));
	assert_string_equal(record_get_label(event, "tid"), format_text("%d", work->pid));
	assert_string_equal(record_get_label(event, "comm"), "sleeper");
	assert_string_equal(record_get_label(event, "cgroup"), web->path);
	assert_int_equal(get_total(probed, "syscall_latency_slow syscall=clock_nanosleep pid="), 1);
	assert_int_equal(get_total(probed, "syscall_latency syscall=clock_nanosleep"), 2);
	assert_int_equal(count_events(probed, "* probe=high"), 0);
}

/* Starts a daemon for which every getppid() call of `work` is an outlier. */
static struct process *trace_all_calls_as_outliers(const struct process *work,
						   unsigned int max_events)
{
	return daemon_start(
		WITH_PROBES("flood = { plugin = 'syscall-latency'; pid = %d;\n"
			    "syscalls = 'getppid'; slower_than = '1ns'; max_events = %u; };"),
		work->pid, max_events);
}

ROOT_TEST(test_events_over_max_events_are_counted)
{
	struct process *work = caller_start(1000), *probed = trace_all_calls_as_outliers(work, 10);
	uint64_t elapsed_ns = get_time_ns(), reported;

	workload_step(work);
	elapsed_ns = get_time_ns() - elapsed_ns;
	daemon_stop(probed);
	reported = count_events(probed, "syscall_latency");
	assert_in_range(reported, 10, 10 * (elapsed_ns / SECOND + 2));
	assert_int_equal(get_total(probed, "lost source=flood reason=max_events"), 1000 - reported);
	assert_int_equal(get_total(probed, "syscall_latency_slow"), 1000);
	assert_int_equal(get_total(probed, "syscall_latency"), 1000);
}

ROOT_TEST(test_ring_overflow_is_counted)
{
	const unsigned int calls = 50000;
	struct process *work = caller_start(calls),
		       *probed = trace_all_calls_as_outliers(work, calls);
	uint64_t lost;

	MUST(kill(probed->pid, SIGSTOP));
	workload_step(work);
	MUST(kill(probed->pid, SIGCONT));
	daemon_stop(probed);
	lost = get_total(probed, "lost source=flood") + get_total(probed, "sink_dropped");
	assert_true(get_total(probed, "lost reason=ring_full") > 0);
	assert_int_equal(count_events(probed, "syscall_latency") + lost, calls);
	assert_int_equal(get_total(probed, "syscall_latency_slow"), calls);
}
