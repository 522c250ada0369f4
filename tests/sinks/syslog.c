// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the syslog sink, against rsyslog. */
#include "support.h"

#include <sys/socket.h>

#define LOG read_file_if_exists(get_temp_path("log"))
#define HOSTILE_ESCAPED "\"=a\\\"|:,;\\x0a\\x1b[2J\\\\xff\""

/*
 * Starts rsyslog, listening for UDP and TCP on `port` and for datagrams on log.sock. rsyslog logs
 * the parsed fields of each message.
 */
static void start_rsyslog(int port)
{
	write_file(
		get_temp_path("rsyslog.conf"),
		"global(workDirectory=\"%s\" processInternalMessages=\"on\")\n"
		"module(load=\"imuxsock\" SysSock.Use=\"off\")\n"
		"module(load=\"imudp\")\nmodule(load=\"imtcp\")\n"
		"input(type=\"imuxsock\" socket=\"%s\")\n"
		"input(type=\"imudp\" address=\"127.0.0.1\" port=\"%d\")\n"
		"input(type=\"imtcp\" address=\"127.0.0.1\" port=\"%d\")\n"
		"template(name=\"parsed\" type=\"string\" string=\"%%inputname%% "
		"v%%protocol-version%% %%pri-text%% %%app-name%% %%procid%% %%msg:R,ERE,0,FIELD:[^ ].*--end%%\\n\")\n"
		"action(type=\"omfile\" file=\"%s\" template=\"parsed\")\n",
		create_temp_dir("rsyslog"), get_temp_path("log.sock"), port, port,
		get_temp_path("log"));
	start_command("/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", get_temp_path("rsyslog.conf"));
	wait_until(strstr(LOG, "] start"));
}

static const char *format_transport_sinks(int port, const char *options)
{
	return format_text("local = { plugin = 'syslog'; address = '%s'; %s };\n"
			   "udp = { plugin = 'syslog'; address = '127.0.0.1:%d'; %s };\n"
			   "tcp = { plugin = 'syslog'; address = 'tcp://127.0.0.1:%d'; %s };\n",
			   get_temp_path("log.sock"), options, port, options, port, options);
}

static const char *const inputs[] = { "imuxsock v0", "imudp v1", "imtcp v1" };

ROOT_TEST(test_rsyslog_reads_workload_total)
{
	const int port = find_free_port();

	start_rsyslog(port);

	struct process *const probed = measure_workload("%s", format_transport_sinks(port, ""));

	for (size_t i = 0; i < COUNT_OF(inputs); i++) {
		const char *const mark = format_text(
			"%s daemon.info probed %d probe=api type=histogram name=syscall_latency ",
			inputs[i], probed->pid);

		wait_until(sum_lines(LOG, mark, " count=") == WORKLOAD_CALLS);
		assert_int_equal(sum_lines(LOG, mark, " sum_ns="),
				 get_total_ns(probed, "syscall_latency"));
	}
	assert_contains(LOG, " syscall=getppid comm=" HOSTILE_ESCAPED "\n");
}

TEST(test_events_are_warnings_in_configured_facility)
{
	const int port = find_free_port();

	start_rsyslog(port);
	feed_samples(FEED_HICCUP, 1234, .who = HOSTILE);
	feed_samples(FEED_STACKS, 1, .who = "a");

	struct process *const probed =
		start_feed_daemon("%s", format_transport_sinks(port, "facility = 'local3';"));

	for (size_t i = 0; i < COUNT_OF(inputs); i++)
		wait_until(
			strstr(LOG, format_text("%s local3.warning probed %d probe=feed type=event "
						"name=hiccup unit=ns value=1234 who=%s\n",
						inputs[i], probed->pid, HOSTILE_ESCAPED)));
	daemon_stop(probed);
	assert_lacks(LOG, "stacks");
}

TEST(test_default_rate_limit_drops_and_counts_excess)
{
	const int port = find_free_port();
	const uint64_t start_ns = get_time_ns();

	start_rsyslog(port);
	feed_samples(FEED_CALLS, 77, .who = "a");
	feed_samples(FEED_HICCUP, 1, .times = 4000, .who = "a");

	struct process *const probed =
		start_feed_daemon("syslog = { address = 'tcp://127.0.0.1:%d'; };", port);

	wait_until(count_occurrences(LOG, "name=hiccup") +
			   get_total(probed, "sink_dropped sink=syslog") ==
		   4000);
	wait_until(sum_lines(LOG, "name=suppressed", " value=") > 0);
	assert_in_range(count_occurrences(LOG, "name=hiccup"), 2000,
			2000 + (get_time_ns() - start_ns) / (5 * MS));
	wait_until(sum_lines(LOG, "name=calls", " value=") == 77);
}

static uint64_t receive_messages(int fd)
{
	char message[2048];
	uint64_t count = 0;

	while (recv(fd, message, sizeof(message), 0) > 0)
		count++;
	return count;
}

/* The burst is 2,000 events, after which the local default allows 5 per second. */
TEST(test_default_rate_to_the_local_log_is_5_per_second)
{
	const int log = serve_path(SOCK_DGRAM, get_temp_path("log"));
	const uint64_t start_time = get_time_ns();
	struct process *const probed = start_feed_daemon(
		"syslog = { address = '%s'; types = 'event'; };", get_temp_path("log"));
	uint64_t received_count = 0;

	for (uint64_t sent_count = 1500; sent_count <= 3 * 1500; sent_count += 1500) {
		feed_samples(FEED_HICCUP, 1, .times = 1500, .who = "a");
		wait_until((received_count += receive_messages(log)) +
				   get_total(probed, "sink_dropped sink=syslog") >=
			   sent_count);
		sleep_for_ns(300 * MS);
	}
	/* Each batch with suppressed events adds one notice. */
	assert_in_range(received_count, 2000,
			2000 + 5 * (get_time_ns() - start_time) / SECOND + 1 + 3);
}
