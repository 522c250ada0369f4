// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of the prometheus sink, the alert rules and the dashboard, against Prometheus and promtool.
 */
#include "prometheus_server.h"

#include <math.h>
#include <sys/socket.h>

#define SINK "prometheus = { address = '127.0.0.1:%d'; %s };"

static const char *scrape_metrics(int port)
{
	const char *const response = send_http_request(port, "GET /metrics HTTP/1.0\r\n\r\n");

	assert_contains(response, " 200 OK\r\n");
	assert_contains(response, "Content-Type: text/plain; version=0.0.4");
	return strstr(response, "\r\n\r\n") + 4;
}

static uint64_t scrape_call_count(int port)
{
	return sum_lines(scrape_metrics(port), "probed_calls_total{", "} ");
}

static void assert_near(double value, double expected, double tolerance)
{
	if (!(fabs(value - expected) <= expected * tolerance))
		fail_test("%g is not within %g%% of %g", value, 100 * tolerance, expected);
}

static void check_dashboard(int server)
{
	json_t *const dashboard =
		json_load_file(get_source_path("etc/grafana-dashboard.json"), 0, NULL);
	json_t *panel, *target;
	size_t i, j, queries = 0;

	json_array_foreach(json_object_get(dashboard, "panels"), i, panel) {
		json_array_foreach(json_object_get(panel, "targets"), j, target) {
			const char *query = json_string_value(json_object_get(target, "expr"));

			for (const char *at; (at = strchr(query, '$'));)
				query = format_text("%.*s%s%s", (int)(at - query), query,
						    at[-1] == '[' ? "1m" : ".*",
						    strpbrk(at, "]\""));
			assert_contains(query_prometheus(server, query), "\"status\":\"success\"");
			if (strstr(query, "syscall_latency_seconds_bucket"))
				wait_until(strstr(query_prometheus(server, query),
						  "\"syscall\":\"getppid\"") ||
					   !strstr(query, "syscall)"));
			queries++;
		}
	}
	json_decref(dashboard);
	assert_true(queries > 10);
}

ROOT_TEST(test_prometheus_reads_workload_total)
{
	const int port = find_free_port();
	const char *const target = format_text("'127.0.0.1:%d'", port);
	const int classic = start_prometheus("", target);
	const int native = start_prometheus("native-histograms", target);
	struct process *const probed = measure_workload(SINK, port, "");
	const double sum = (double)get_total_ns(probed, "syscall_latency") / SECOND;
	const char *const labels = "{probe='api', comm='=a\"|:,;\\n\\\\x1b[2J\\\\xff'}";

	wait_until(query_value(classic, format_text("probed_syscall_latency_seconds_count%s",
						    labels)) == WORKLOAD_CALLS);
	wait_until(
		query_value(native, format_text("histogram_count(probed_syscall_latency_seconds%s)",
						labels)) == WORKLOAD_CALLS);
	assert_near(query_value(classic, "probed_syscall_latency_seconds_sum"), sum, 1e-12);
	assert_near(query_value(native, "histogram_sum(probed_syscall_latency_seconds)"), sum,
		    1e-12);
	check_dashboard(classic);
}

/*
 * The hosts' own p99 values are 1 ms and 300 ms. Only merged buckets yield the combined p99 of 20
 * ms.
 */
TEST(test_histograms_of_two_daemons_merge_to_correct_p99)
{
	const int ports[] = { find_free_port(), find_free_port() };
	const char *const targets =
		format_text("'127.0.0.1:%d', '127.0.0.1:%d'", ports[0], ports[1]);
	const int classic = start_prometheus("", targets);
	const int native = start_prometheus("native-histograms", targets);

	feed_samples_at("0", FEED_LATENCY, 10, .times = 1000, .who = "a");
	feed_samples_at("0", FEED_LATENCY, MS, .times = 8000, .who = "a");
	feed_samples_at("0", FEED_CALLS, 5, .who = "a");
	feed_samples_at("1", FEED_LATENCY, MS, .times = 850, .who = "a");
	feed_samples_at("1", FEED_LATENCY, 20 * MS, .times = 100, .who = "a");
	feed_samples_at("1", FEED_LATENCY, 300 * MS, .times = 49, .who = "a");
	feed_samples_at("1", FEED_LATENCY, 1000 * SECOND, .who = "a");
	feed_samples_at("1", FEED_DEPTH, 4096, .who = "a");
	for (int i = 0; i < 2; i++)
		daemon_start("%s", format_feed_config_at(format_text("%d", i),
							 format_text(SINK, ports[i],
								     "buckets_per_doubling = 8;")));

	wait_until(query_value(classic, "sum(probed_latency_seconds_count)") == 10000);
	wait_until(query_value(native, "histogram_count(sum(probed_latency_seconds))") == 10000);
	assert_near(
		query_value(
			classic,
			"histogram_quantile(0.99, sum by (le) (probed_latency_seconds_bucket))"),
		0.020, 0.045);
	assert_near(query_value(native, "histogram_quantile(0.99, sum(probed_latency_seconds))"),
		    0.020, 0.045);
	assert_near(query_value(native, "histogram_fraction(0, 1e-7, sum(probed_latency_seconds))"),
		    0.1, 1e-9);
	assert_near(query_value(native, "probed_calls_total"), 5, 0);
	assert_near(query_value(native, "probed_depth_bytes"), 4096, 0);
}

TEST(test_promtool_accepts_text_format)
{
	const int port = find_free_port();

	for (enum feed_metric metric = FEED_CALLS; metric <= FEED_STACKS; metric++)
		feed_samples(metric, 1000, .series = 2, .who = HOSTILE);
	start_feed_daemon(SINK, port, "");
	wait_until(scrape_call_count(port) == 2000);

	const char *const text = scrape_metrics(port);

	write_file(get_temp_path("scrape"), "%s", text);
	assert_string_equal(get_stderr(run_command(
				    "sh", "-c", "promtool check metrics <\"$0\" || echo failed >&2",
				    get_temp_path("scrape"))),
			    "");
	assert_int_equal(count_occurrences(text, "probed_latency_seconds_bucket{"), 2 * 130);
	assert_contains(text, ",le=\"9.5367431640625e-07\"} 0\n");
	assert_contains(text, ",le=\"1.1341162824656687e-06\"} 1\n");
	assert_contains(text, "\"} 0.000001000\n");
	assert_null(strpbrk(text, "\033\xff"));
	assert_lacks(text, "hiccup");
	assert_lacks(text, "stacks");
}

TEST(test_alert_rules_pass_promtool_tests)
{
	struct process *const promtool = run_command(
		"promtool", "test", "rules", get_source_path("tests/sinks/alerts-test.yml"));

	assert_string_equal(get_stderr(promtool), "");
	assert_int_equal(promtool->status, 0);
}

struct scraper {
	int port;
	volatile bool stop;
	volatile uint64_t scrapes;
};

static void scrape_continuously(void *context)
{
	struct scraper *const scraper = context;

	for (uint64_t before = 1; !scraper->stop; scraper->scrapes++) {
		const uint64_t calls = scrape_call_count(scraper->port);

		assert_true(calls >= before);
		before = calls;
	}
}

TEST(test_reloads_fail_no_scrape_and_reset_no_counter)
{
	struct scraper *const scraper = allocate_shared(sizeof(*scraper));
	struct process *const probed =
		start_feed_daemon(SINK, scraper->port = find_free_port(), "");
	struct process *const work = workload_start(scrape_continuously, scraper);

	feed_samples(FEED_CALLS, 1, .who = "a");
	wait_until(scrape_call_count(scraper->port) == 1);
	workload_release(work);
	for (int i = 1; i <= 20; i++) {
		const uint64_t scrapes = scraper->scrapes;

		feed_samples(FEED_CALLS, 1, .who = "a");
		reload_feed_daemon(probed, SINK, scraper->port,
				   format_text("timeout = '%ds';", 30 + i));
		wait_until(scraper->scrapes > scrapes + 2 || process_has_exited(work));
	}
	scraper->stop = true;
	assert_int_equal(process_wait(work)->status, 0);
	wait_until(scrape_call_count(scraper->port) == 21);
}

TEST(test_reload_changes_port_atomically)
{
	const int first = find_free_port(), second = find_free_port(), occupied = find_free_port();
	struct process *const probed = start_feed_daemon(SINK, first, "");

	serve_port(SOCK_STREAM, occupied);
	reload_feed_daemon(probed, SINK, occupied, "");
	wait_until(strstr(get_stderr(probed), "Address already in use"));
	reload_feed_daemon(probed,
			   SINK "again = { plugin = 'prometheus'; address = 'localhost:%d'; };",
			   first, "", first);
	wait_until(strstr(get_stderr(probed), "prometheus already listens on it"));
	scrape_metrics(first);

	reload_feed_daemon(probed, SINK, second, "");
	scrape_metrics(second);
	wait_until(!is_port_open(first));

	reload_feed_daemon(probed, " ");
	wait_until(!is_port_open(second));
	reload_feed_daemon(probed, SINK, first, "");
	scrape_metrics(first);
	daemon_stop(probed);
}

TEST(test_stale_unix_socket_is_replaced)
{
	const char *const path = get_temp_path("metrics.sock");
	const char *const sink = format_text("prometheus = { address = '%s'; };", path);

	process_kill(start_feed_daemon("%s", sink), SIGKILL);

	struct process *const probed = start_feed_daemon("%s", sink);

	assert_int_equal(run_command("curl", "-qsf", "--noproxy", "*", "--unix-socket", path,
				     "http://localhost/metrics")
				 ->status,
			 0);
	daemon_stop(probed);
	assert_int_not_equal(access(path, F_OK), 0);
}

static bool is_closed_by_peer(int fd)
{
	char byte;

	return recv(fd, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

TEST(test_request_and_connection_limits)
{
	const int port = find_free_port();

	start_feed_daemon(SINK, port, "max_connections = 2; timeout = '10m';");
	assert_contains(send_http_request(port, "GET /other HTTP/1.0\r\n\r\n"), " 404 ");
	assert_contains(send_http_request(
				port, "POST /metrics HTTP/1.0\r\nContent-Length: 9999999\r\n\r\n"),
			" 405 ");
	assert_contains(
		send_http_request(port,
				  format_text("GET /metrics HTTP/1.0\r\nX: %040000d\r\n\r\n", 0)),
		" 431 ");

	const int slow[] = { open_connection(port), open_connection(port), open_connection(port) };

	for (size_t i = 0; i < COUNT_OF(slow); i++)
		MUST(dprintf(slow[i], "GET "));
	scrape_metrics(port);
	wait_until(is_closed_by_peer(slow[0]) && is_closed_by_peer(slow[1]));
}

TEST(test_slow_client_is_disconnected)
{
	const int port = find_free_port();

	start_feed_daemon(SINK, port, "timeout = '200ms';");

	const int fd = open_connection(port);

	MUST(dprintf(fd, "GET /metrics HTTP/1.1\r\nX: "));
	wait_until(send(fd, "x", 1, MSG_NOSIGNAL) < 0);
}

TEST(test_stalled_scraper_blocks_nothing)
{
	const int port = find_free_port();
	struct process *const probed = start_feed_daemon(SINK, port, "");

	feed_samples(FEED_LATENCY, 1000, .series = 3000, .who = "a");
	wait_until(get_total(probed, "latency") == 3000);
	wait_until(sum_lines(scrape_metrics(port), "probed_latency_seconds_count{", "} ") == 3000);
	MUST(dprintf(open_connection(port), "GET /metrics HTTP/1.0\r\n\r\n"));
	feed_samples(FEED_CALLS, 1, .who = "a");
	wait_until(scrape_call_count(port) == 1);
	daemon_stop(probed);
}
