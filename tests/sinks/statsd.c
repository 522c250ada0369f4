// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the statsd sink, against Etsy's statsd and collectd. */
#include "support.h"

#include <sys/socket.h>
#include <sys/utsname.h>

#define HOSTILE_ESCAPED "__3da__22__7c__3a__2c__3b__0a__1b__5b2J__5cxff"
#define WORKLOAD_SERIES "api.syscall_latency.getppid." HOSTILE_ESCAPED

/* Starts Etsy's statsd, listening for UDP and TCP on `port` and for streams on statsd.sock. */
static void start_etsy(int port)
{
	write_file(get_temp_path("statsd.js"),
		   "{ servers: [\n"
		   "{ server: './servers/udp', address: '127.0.0.1', port: %d },\n"
		   "{ server: './servers/tcp', address: '127.0.0.1', port: %d },\n"
		   "{ server: './servers/tcp', socket: '%s' } ],\n"
		   "mgmt_address: '127.0.0.1', mgmt_port: %d, flushInterval: 100,\n"
		   "backends: [ '%s' ], totals: '%s' }",
		   port, port, get_temp_path("statsd.sock"), find_free_port(),
		   get_source_path("tests/sinks/statsd-backend.js"), get_temp_path("totals.json"));
	start_command("node", get_build_path("tests/sinks/npm/node_modules/statsd/stats.js"),
		      get_temp_path("statsd.js"));
	wait_until(!access(get_temp_path("totals.json"), F_OK));
}

/* Returns the sum of Etsy's values whose names begin with `start`. */
static uint64_t sum_etsy_values(const char *start)
{
	json_t *const totals = json_load_file(get_temp_path("totals.json"), 0, NULL);
	const char *name;
	json_t *value;
	uint64_t sum = 0;

	json_object_foreach(totals, name, value)
		if (!strncmp(name, start, strlen(start)))
			sum += json_integer_value(value);
	json_decref(totals);
	return sum;
}

static struct process *start_collectd(int port)
{
	write_file(
		get_temp_path("collectd.conf"),
		"Hostname test\nFQDNLookup false\nInterval 0.2\nBaseDir \"%s\"\n"
		"LoadPlugin statsd\n<Plugin statsd>\nHost \"127.0.0.1\"\nPort \"%d\"\n</Plugin>\n"
		"LoadPlugin csv\n<Plugin csv>\nDataDir stderr\n</Plugin>\n",
		create_temp_dir("collectd"), port);
	return start_command("/usr/sbin/collectd", "-f", "-C", get_temp_path("collectd.conf"));
}

static bool has_collectd_value(struct process *collectd, const char *counter, uint64_t value)
{
	const char *const mark = format_text("/derive-%s interval=", counter);
	const char *last = NULL;

	for (const char *at = get_stderr(collectd); (at = strstr(at, mark)); at++)
		if (strchr(at, '\n'))
			last = at;
	return last && strtoull(strchr(last, ':') + 1, NULL, 10) == value;
}

ROOT_TEST(test_etsy_and_collectd_read_workload_total)
{
	const int etsy_port = find_free_port(), collectd_port = find_free_port();
	struct process *const collectd = start_collectd(collectd_port);

	start_etsy(etsy_port);

	struct process *const probed = measure_workload(
		"collectd = { plugin = 'statsd'; address = '127.0.0.1:%d'; };\n"
		"udp = { plugin = 'statsd'; address = 'localhost:%d'; prefix = 'udp'; buckets = true; };\n"
		"tcp = { plugin = 'statsd'; address = 'tcp://127.0.0.1:%d'; prefix = 'tcp'; };\n"
		"unix = { plugin = 'statsd'; address = '%s'; prefix = 'unix'; };\n"
		"dog = { plugin = 'statsd'; address = '127.0.0.1:%d'; prefix = 'dog'; tags = 'dogstatsd'; };\n"
		"graphite = { plugin = 'statsd'; address = '127.0.0.1:%d'; tags = 'graphite'; };",
		collectd_port, etsy_port, etsy_port, get_temp_path("statsd.sock"), etsy_port,
		etsy_port);
	const uint64_t sum_ns = get_total_ns(probed, "syscall_latency");
	const char *const tagged =
		"api.syscall_latency.count;syscall=getppid;comm=" HOSTILE_ESCAPED;

	for (const char *const *prefix = ARGV("udp", "tcp", "unix"); *prefix; prefix++) {
		wait_until(sum_etsy_values(format_text("%s." WORKLOAD_SERIES ".count", *prefix)) ==
			   WORKLOAD_CALLS);
		wait_until(sum_etsy_values(format_text("%s." WORKLOAD_SERIES ".sum_ns", *prefix)) ==
			   sum_ns);
	}
	wait_until(sum_etsy_values("udp." WORKLOAD_SERIES ".bin_") == WORKLOAD_CALLS);
	wait_until(sum_etsy_values(format_text("probed.%s", tagged)) == WORKLOAD_CALLS);
	wait_until(sum_etsy_values(format_text("dog.%s", tagged)) == WORKLOAD_CALLS);
	assert_int_equal(sum_etsy_values("statsd.bad_lines_seen"), 0);

	wait_until(
		has_collectd_value(collectd, "probed." WORKLOAD_SERIES ".count", WORKLOAD_CALLS));
	wait_until(has_collectd_value(collectd, "probed." WORKLOAD_SERIES ".sum_ns", sum_ns));
	assert_lacks(get_stderr(collectd), "Unable to parse");
}

TEST(test_large_interval_does_not_overrun_local_udp_server)
{
	const int port = find_free_port();

	start_etsy(port);
	feed_samples(FEED_CALLS, 3, .series = 5000, .who = { [0 ... 79] = 'x' });
	start_feed_daemon("statsd = { address = '127.0.0.1:%d'; };", port);
	wait_until(sum_etsy_values("probed.feed.calls.") == 15000);
}

TEST(test_long_names_stay_distinct_in_collectd)
{
	const int port = find_free_port();
	struct process *const collectd = start_collectd(port);

	feed_samples(FEED_LATENCY, 4321, .series = 2, .who = { [0 ... 299] = 'x' });
	start_feed_daemon("statsd = { address = '127.0.0.1:%d'; probes = 'feed'; };", port);
	wait_until(count_occurrences(get_stderr(collectd), ".sum_ns interval=") >= 4);
	assert_contains(get_stderr(collectd), ":4321\n");
	assert_lacks(get_stderr(collectd), ":8642\n");
}

/* Runs a daemon on the commands fed so far, and returns its datagrams, each terminated by '$'. */
static const char *capture_datagrams(const char *options)
{
	const int server = serve_path(SOCK_DGRAM, get_temp_path("server"));
	const char *all = "";
	char datagram[65536];
	ssize_t size;

	daemon_stop(start_feed_daemon("statsd = { address = '%s'; probes = 'feed'; %s };",
				      get_temp_path("server"), options));
	while ((size = recv(server, datagram, sizeof(datagram), 0)) >= 0)
		all = format_text("%s%.*s$", all, (int)size, datagram);
	return all;
}

TEST(test_lines_match_documented_format)
{
	for (enum feed_metric metric = FEED_CALLS; metric <= FEED_STACKS; metric++)
		feed_samples(metric, 1000, .times = 93, .who = "a/b");

	assert_string_equal(capture_datagrams(""), "probed.feed.calls.a__2fb:93000|c\n"
						   "probed.feed.depth.a__2fb:1000|g\n"
						   "probed.feed.latency.a__2fb.count:93|c\n"
						   "probed.feed.latency.a__2fb.sum_ns:93000|c\n"
						   "probed.feed.latency.a__2fb.p50_ns:996|g\n"
						   "probed.feed.latency.a__2fb.p90_ns:996|g\n"
						   "probed.feed.latency.a__2fb.p99_ns:996|g\n"
						   "probed.feed.latency.a__2fb.max_ns:1039|g\n$");
	assert_contains(capture_datagrams("tags = 'influx'; buckets = true;"),
			"\nprobed.feed.latency.bin_1039,who=a/b:93|c\n");
	assert_contains(capture_datagrams("tags = 'dogstatsd'; distributions = true;"),
			"\nprobed.feed.latency.distribution_ns:996|d|@0.0107525726|#who:a/b\n");
}

TEST(test_prefix_expands_host_name)
{
	struct utsname system;

	MUST(uname(&system));
	for (char *dot = system.nodename; (dot = strchr(dot, '.'));)
		*dot = '_';
	feed_samples(FEED_CALLS, 1, .who = "a");
	assert_string_equal(capture_datagrams("prefix = 'dc1.{host}';"),
			    format_text("dc1.%s.feed.calls.a:1|c\n$", system.nodename));
}

TEST(test_datagrams_are_packed_with_whole_lines)
{
	feed_samples(FEED_LATENCY, 1000, .series = 30, .who = "a");

	const char *const all = capture_datagrams("");

	assert_int_equal(count_occurrences(all, "\n"), 30 * 6);
	for (const char *at = all, *end; (end = strchr(at, '$')); at = end + 1) {
		assert_in_range(end - at, end[1] ? 1432 - 40 : 1, 1432);
		assert_int_equal(end[-1], '\n');
	}
}

TEST(test_check_rejects_invalid_options)
{
	struct process *const check = run_command(
		PROBED, "check", "-c",
		write_config_file("sinks = {\n"
				  "a = { plugin = 'statsd'; address = 'localhost'; };\n"
				  "b = { plugin = 'statsd'; address = '127.0.0.1:65536'; };\n"
				  "c = { plugin = 'statsd'; prefix = 'a|b'; };\n"
				  "d = { plugin = 'statsd'; types = 'event'; };\n};"));

	assert_int_equal(check->status, 1);
	assert_contains(get_stderr(check), ":2: address \"localhost\": expected host:port");
	assert_contains(get_stderr(check), ":3: address \"127.0.0.1:65536\": the port must be");
	assert_contains(get_stderr(check), ":4: c: prefix");
	assert_contains(get_stderr(check), ":5: statsd does not accept records of type \"event\"");
}
