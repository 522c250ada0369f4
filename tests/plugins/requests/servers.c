// SPDX-License-Identifier: BSD-2-Clause
/* The requests probe against real servers, compared with the client's own measurements. */
#include "support.h"

#define REQUEST_COUNT 100
#define SOURCE(name) get_source_path("tests/plugins/requests/" name)

/* One request in 20 takes 200 ms, so p99 is far from the rest and from scheduling noise. */
static int get_delay_ms(int index)
{
	return index % 20 == 19 ? 200 : 1;
}

static const char *format_http_request(const char *path)
{
	return format_text("GET /%s HTTP/1.1\r\nHost: localhost\r\n\r\n", path);
}

static struct process *check_http_server(int port, struct latencies *latencies, const char *options)
{
	struct process *probed;
	int fd;

	wait_until(is_port_open(port));
	fd = defer_close(connect_to_port(port));
	/* The first request loads code, which can pause a reply between its parts. */
	time_exchange(&(struct latencies){ 0 }, fd, format_http_request("0"), "done.");
	probed = start_requests_probe("%s", options);
	for (int i = 0; i < REQUEST_COUNT; i++)
		time_exchange(latencies, fd,
			      format_http_request(format_text("%d", get_delay_ms(i))), "done.");
	daemon_stop(probed);
	assert_matches_client(probed, format_text("request_latency listener=%d", port), latencies);
	return probed;
}

static void check_server_process(int port, const struct process *server)
{
	check_http_server(port, &(struct latencies){ 0 }, format_text("pid = %d;", server->pid));
}

static struct process *start_node(int port)
{
	return start_command("node", SOURCE("server.js"), format_text("%d", port));
}

ROOT_TEST(test_node_matches_the_client)
{
	const int port = find_free_port();

	check_server_process(port, start_node(port));
}

ROOT_TEST(test_go_matches_the_client)
{
	const int port = find_free_port();
	const char *const program = get_temp_path("server");

	assert_int_equal(run_command("env",
				     format_text("GOCACHE=%s", get_build_path("tests/go-cache")),
				     "go", "build", "-o", program, SOURCE("server.go"))
				 ->status,
			 0);
	check_server_process(port, start_command(program, format_text("%d", port)));
}

ROOT_TEST(test_java_matches_the_client)
{
	const int port = find_free_port();

	check_server_process(port, start_command("java", "-Dsun.net.httpserver.nodelay=true",
						 SOURCE("Server.java"), format_text("%d", port)));
}

static struct process *start_nginx(int port, const char *location)
{
	const char *const directory = create_temp_dir("nginx");
	const char *const config = get_temp_path("nginx.conf");

	write_file(config,
		   "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
		   "http { access_log off; client_body_temp_path .; proxy_temp_path .;\n"
		   "fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;\n"
		   "server { listen 127.0.0.1:%d; location / { %s } } }\n",
		   port, location);
	return start_command("nginx", "-e", "stderr", "-p", directory, "-c", config);
}

ROOT_TEST(test_nginx_proxy_and_its_upstream_calls_match_the_client)
{
	const int port = find_free_port(), upstream_port = find_free_port();
	struct latencies latencies = { 0 };
	const struct process *nginx;
	struct process *probed;

	start_node(upstream_port);
	wait_until(is_port_open(upstream_port));
	nginx = start_nginx(port,
			    format_text("proxy_pass http://127.0.0.1:%d; proxy_http_version 1.1;",
					upstream_port));
	probed = check_http_server(port, &latencies, format_text("pid = %d;", nginx->pid));
	assert_matches_client(probed,
			      format_text("downstream_latency peer=127.0.0.1:%d", upstream_port),
			      &latencies);
}

/* The file exceeds the socket buffers, so the reply cannot end before the client starts reading. */
ROOT_TEST(test_nginx_sendfile_to_a_slow_reader_is_one_request)
{
	const int port = find_free_port();
	const char *const root = create_temp_dir("root");
	const int file = defer_close(
		open(format_text("%s/large", root), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
	const struct process *const nginx =
		start_nginx(port, format_text("root %s; sendfile on;", root));
	struct process *const probed = start_requests_probe("pid = %d;", nginx->pid);
	uint64_t start, elapsed_ns;
	int fd;

	MUST(pwrite(file, "done.", 5, 64 << 20));
	wait_until(is_port_open(port));
	fd = defer_close(connect_to_port(port));
	start = get_time_ns();
	send_text(fd, format_http_request("large"));
	sleep_for_ns(300 * MS);
	assert_true(receive_until(fd, "done."));
	elapsed_ns = get_time_ns() - start;
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "request_latency"), 1);
	assert_in_range(get_total_ns(probed, "request_latency"), 300 * MS, elapsed_ns + 10 * MS);
}

ROOT_TEST(test_redis_matches_the_client)
{
	const int port = find_free_port();
	const struct process *const redis = start_command(
		"redis-server", "--bind", "127.0.0.1", "--port", format_text("%d", port), "--save",
		"", "--dir", create_temp_dir("redis"), "--enable-debug-command", "yes");
	struct process *const probed = start_requests_probe("pid = %d;", redis->pid);
	struct latencies latencies = { 0 };
	int fd;

	wait_until(is_port_open(port));
	fd = defer_close(connect_to_port(port));
	for (int i = 0; i < REQUEST_COUNT; i++)
		time_exchange(&latencies, fd,
			      format_text("DEBUG SLEEP 0.%03d\r\n", get_delay_ms(i)), "+OK\r\n");
	daemon_stop(probed);
	assert_matches_client(probed, "request_latency", &latencies);
}
