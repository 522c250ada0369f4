// SPDX-License-Identifier: BSD-2-Clause
/* What one scrape of the prometheus sink contains, and when. */
#include "support.h"

#define SINK "prometheus = { address = '127.0.0.1:%d'; %s };"
#define PROMETHEUS_HEADER "X-Prometheus-Scrape-Timeout-Seconds: 10\r\n"

static const char *scrape(int port, const char *headers)
{
	return send_http_request(port, format_text("GET /metrics HTTP/1.0\r\n%s\r\n", headers));
}

static uint64_t scrape_total(int port, const char *headers, const char *prefix)
{
	return sum_lines(scrape(port, headers), prefix, "} ");
}

ROOT_TEST(test_scrape_has_totals_newer_than_the_last_interval)
{
	const int port = find_free_port();
	struct process *const work = caller_start(1000);
	struct process *const probed =
		daemon_start("interval = '1h'; sinks = { " SINK " }; probes = {\n"
			     "syscall-count = { pid = %d; syscalls = 'getppid'; };\n"
			     "syscall-latency = { pid = %d; syscalls = 'getppid'; }; };",
			     port, "", work->pid, work->pid);

	for (uint64_t expected = 1000; expected <= 3000; expected += 1000) {
		workload_step(work);
		wait_until(scrape_total(port, "", "probed_syscall_calls_total{") == expected);
		assert_int_equal(scrape_total(port, "", "probed_syscall_latency_seconds_count{"),
				 expected);
	}
	daemon_stop(probed);
}

TEST(test_new_series_starts_at_zero_for_each_prometheus_server)
{
	static const char *const servers[] = { PROMETHEUS_HEADER "User-Agent: first\r\n",
					       PROMETHEUS_HEADER "User-Agent: second\r\n" };
	const int port = find_free_port();

	start_feed_daemon(SINK, port, "");
	for (size_t i = 0; i < COUNT_OF(servers); i++)
		scrape(port, servers[i]);
	feed_samples(FEED_CALLS, 5, .who = "a");
	feed_samples(FEED_DEPTH, 7, .who = "a");
	feed_samples(FEED_LATENCY, MS, .who = "a");
	wait_until(scrape_total(port, "", "probed_latency_seconds_count{") == 1);
	for (size_t i = 0; i < COUNT_OF(servers); i++) {
		const char *const first = scrape(port, servers[i]);

		assert_contains(first, "probed_calls_total{probe=\"feed\",who=\"a\"} 0\n");
		assert_contains(first,
				"probed_latency_seconds_count{probe=\"feed\",who=\"a\"} 0\n");
		assert_int_equal(sum_lines(first, "probed_depth_bytes{", "} "), 7);
		assert_int_equal(scrape_total(port, servers[i], "probed_calls_total{"), 5);
	}
	/* A server that was not scraping before must not see a counter reset. */
	assert_int_equal(scrape_total(port, PROMETHEUS_HEADER, "probed_calls_total{"), 5);
}

TEST(test_scrape_is_compressed_if_gzip_is_accepted)
{
	const int port = find_free_port();
	const char *const path = get_temp_path("metrics.gz");

	start_feed_daemon(SINK, port, "");
	feed_samples(FEED_LATENCY, 1000, .series = 500, .who = "a");
	wait_until(scrape_total(port, "", "probed_latency_seconds_count{") == 500);
	assert_contains(get_stdout(run_command("curl", "-qsf", "--noproxy", "*", "-D", "-", "-o",
					       path, "-H", "Accept-Encoding: deflate, gzip",
					       format_text("http://127.0.0.1:%d/metrics", port))),
			"Content-Encoding: gzip\r\n");
	assert_int_equal(run_command("gzip", "--test", path)->status, 0);
	assert_int_equal(sum_lines(get_stdout(run_command("zcat", path)),
				   "probed_latency_seconds_count{", "} "),
			 500);
	assert_lacks(scrape(port, "Accept-Encoding: gzip;q=0\r\n"), "Content-Encoding");
}

static void sync_file(void *path)
{
	const int fd = MUST(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));

	for (;;) {
		MUST(pwrite(fd, "x", 1, 0));
		MUST(fsync(fd));
		sleep_for_ns(MS);
	}
}

ROOT_TEST(test_paths_reach_a_network_sink_only_with_private_metrics)
{
	const int default_port = find_free_port(), private_port = find_free_port();
	struct process *const work =
		workload_start(sync_file, (void *)get_temp_path("secret-name"));
	struct process *const probed = daemon_start(
		"interval = '50ms'; probes = { bursts = { pid = %d; }; }; sinks = { " JSON_SINK SINK
		"trusted = { plugin = 'prometheus'; address = '127.0.0.1:%d'; private_metrics = true; }; };",
		work->pid, default_port, "", private_port);

	workload_release(work);
	wait_until(get_total(probed, "burst_files path=*secret-name"));
	wait_until(strstr(scrape(private_port, ""), "secret-name"));
	assert_contains(scrape(default_port, ""), "probed_burst_length_seconds_count");
	assert_lacks(scrape(default_port, ""), "secret-name");
	assert_lacks(scrape(default_port, ""), "process=");
	daemon_stop(probed);
}
