// SPDX-License-Identifier: BSD-2-Clause
/*
 * Measures each sink's latency for one interval of histograms, from the probe's last sample until
 * this process has read the last series. For Prometheus, measures one complete scrape.
 */
#include "support.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#define ROUNDS 5
#define SAMPLES 30 /* from 10 to 68 us, which fills 20 buckets */
#define TARGET (100 * MS)

struct output {
	const char *sink;
	int fd;
	bool listens;
	char mark; /* a character that occurs `marks` times per series */
	size_t marks;
	int port; /* if nonzero, scrape this port instead of reading `fd` */
	const char *accept;
	int child_stdout;
};

static uint64_t read_last_completion_time(void)
{
	const int fd = defer_close(open(get_temp_path("orders"), O_RDONLY | O_CLOEXEC));
	struct feed_command order;

	MUST(lseek(fd, -(off_t)sizeof(order), SEEK_END));
	MUST(read(fd, &order, sizeof(order)));
	return order.completed_at;
}

static char block[1 << 17];

static uint64_t time_output_read(struct output *output, size_t series)
{
	const uint64_t deadline = get_time_ns() + TIMEOUT_NS;

	if (output->listens) {
		poll(&(struct pollfd){ output->fd, POLLIN }, 1, TIMEOUT_NS / MS);
		output->fd =
			defer_close(accept4(output->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
		output->listens = false;
	}
	for (size_t seen = 0; seen < series * output->marks;) {
		const ssize_t size = read(output->fd, block, sizeof(block));

		for (char *at = block;
		     size > 0 && (at = memchr(at, output->mark, block + size - at)); at++)
			seen++;
		if (size < 0)
			poll(&(struct pollfd){ output->fd, POLLIN }, 1, 100);
		else if (!size)
			sleep_for_ns(100 * US); /* the file has no new data yet */
		assert_true(get_time_ns() < deadline);
	}

	const uint64_t end = get_time_ns();

	return end - read_last_completion_time();
}

static uint64_t time_scrape(const struct output *output, size_t series)
{
	const uint64_t start = get_time_ns();
	const int fd = open_connection(output->port);
	size_t size = 0;

	MUST(dprintf(fd, "GET /metrics HTTP/1.1\r\nHost: localhost\r\nAccept: %s\r\n\r\n",
		     output->accept));
	for (ssize_t read_size; (read_size = MUST(read(fd, block, sizeof(block))));)
		size += read_size;
	assert_true(size > 400 * series);
	return get_time_ns() - start;
}

static void redirect_stdout(void *output)
{
	const int fd = ((const struct output *)output)->child_stdout;

	if (fd)
		dup2(fd, STDOUT_FILENO);
}

static uint64_t measure_best_time(struct output output, size_t series)
{
	uint64_t best = UINT64_MAX;

	unlink(get_temp_path("orders"));

	struct process *const probed = daemon_launch(
		(struct launch){ .prepare = redirect_stdout, .context = &output },
		write_config_file("interval = '100ms'; plugin_path = '%s';\n"
				  "probes = { feed = { path = '%s'; max_series = 20000; }; };\n"
				  "sinks = { out = { probes = 'feed'; %s }; };",
				  get_build_path("tests/sinks"), get_temp_path("orders"),
				  output.sink));

	for (int round = 0; round < ROUNDS; round++) {
		if (!round || !output.port)
			feed_samples(FEED_LATENCY, 10 * US, 2 * US, SAMPLES, series, "process-");
		if (!round && output.port)
			wait_until(strstr(
				send_http_request(output.port, "GET /metrics HTTP/1.0\r\n\r\n"),
				"latency"));

		const uint64_t time = output.port ? time_scrape(&output, series)
						  : time_output_read(&output, series);

		best = MIN(best, time);
	}
	daemon_stop(probed);
	return best;
}

static void print_sink_row(const char *name, struct output output)
{
	const uint64_t small = measure_best_time(output, 1000),
		       large = measure_best_time(output, 10000);

	printf("%-24s %5.1f ms for 1,000 histograms, %5.1f ms for 10,000 (target 100): %4.1fx\n",
	       name, (double)small / MS, (double)large / MS, (double)large / small);
	assert_true(large < TARGET);
}

static struct output make_pipe_output(const char *format_name, char mark)
{
	int pipe_fds[2];

	MUST(pipe2(pipe_fds, O_CLOEXEC));
	MUST(fcntl(pipe_fds[0], F_SETFL, O_NONBLOCK));
	return (struct output){ format_text("plugin = 'stdout'; format = '%s'; top = 0;",
					    format_name),
				defer_close(pipe_fds[0]), .mark = mark, .marks = 1,
				.child_stdout = defer_close(pipe_fds[1]) };
}

static struct output make_socket_output(const char *plugin, int type, char mark, size_t marks)
{
	const int port = find_free_port();

	return (struct output){ format_text("%s address = '%s://127.0.0.1:%d';", plugin,
					    type == SOCK_STREAM ? "tcp" : "udp", port),
				serve_port(type, port), type == SOCK_STREAM, mark, marks };
}

static struct output make_scrape_output(const char *accept)
{
	const int port = find_free_port();

	return (struct output){ format_text("plugin = 'prometheus'; address = '127.0.0.1:%d';",
					    port),
				.port = port, .accept = accept };
}

#define STATSD "plugin = 'statsd';"
#define SYSLOG "plugin = 'syslog'; rate = 0;"
#define SINK_ROW(name, ...)                         \
	TEST(name)                                  \
	{                                           \
		print_sink_row(#name, __VA_ARGS__); \
	}

SINK_ROW(sink_stdout_text, make_pipe_output("text", 'x')) /* as in "max" */
SINK_ROW(sink_stdout_json, make_pipe_output("json", '\n'))
SINK_ROW(sink_csv,
	 (struct output){ format_text("plugin = 'csv'; path = '%s';", get_temp_path("out.csv")),
			  defer_close(open(get_temp_path("out.csv"), O_RDONLY | O_CREAT, 0600)),
			  .mark = '{', .marks = 1 })
SINK_ROW(sink_statsd_udp, make_socket_output(STATSD, SOCK_DGRAM, '\n', 6))
SINK_ROW(sink_statsd_tcp, make_socket_output(STATSD, SOCK_STREAM, '\n', 6))
SINK_ROW(sink_syslog_udp, make_socket_output(SYSLOG, SOCK_DGRAM, '<', 1))
SINK_ROW(sink_syslog_tcp, make_socket_output(SYSLOG, SOCK_STREAM, '<', 1))
SINK_ROW(sink_syslog_local,
	 (struct output){ format_text(SYSLOG "address = '%s';", get_temp_path("log")),
			  serve_path(SOCK_DGRAM, get_temp_path("log")), .mark = '<', .marks = 1 })
SINK_ROW(sink_prometheus_text, make_scrape_output("text/plain"))
SINK_ROW(sink_prometheus_native,
	 make_scrape_output(
		 "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;"
		 "encoding=delimited"))
