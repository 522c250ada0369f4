// SPDX-License-Identifier: BSD-2-Clause
/* Tests with real servers, for which the diagnosis rules were not tuned. */
#include "why.h"

#include <netinet/in.h>
#include <sys/socket.h>

#define HTTP_GET(path) "GET " path " HTTP/1.1\r\nHost: localhost\r\n\r\n"

struct client {
	int port;
	const char *request;
};

/* Sends up to 500 requests per second. Each reply fits in one read(). */
static void send_requests(void *context)
{
	const struct client *const client = context;
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(client->port),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
	char reply[4096];

	MUST(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	while (write(fd, client->request, strlen(client->request)) > 0 &&
	       read(fd, reply, sizeof(reply)) > 0)
		sleep_for_ns(2 * MS);
}

static void start_load(int port, const char *request)
{
	struct client client = { port, request };

	wait_until(is_port_open(port));
	workload_release(workload_start(send_requests, &client));
}

static const json_t *diagnose_redis(const char *directory, const char *appendfsync)
{
	const int port = find_free_port();
	struct process *const redis = process_launch(
		(struct launch){ ARGV("redis-server", "--bind", "127.0.0.1", "--port",
				      format_text("%d", port), "--dir", directory, "--save", "",
				      "--appendonly", "yes", "--appendfsync", appendfsync),
				 set_realtime_priority });

	wait_until(strstr(get_stdout(redis), "Ready to accept"));
	start_load(port, "INCR visits\r\n");
	return run_why_on_process(redis);
}

ROOT_TEST(test_redis_with_appendfsync_always_waits_for_disk)
{
	const char *const directory = create_directory_on_disk();
	const json_t *const finding =
		assert_first_finding(diagnose_redis(directory, "always"), "disk");

	assert_finding_has(finding, "syscall", "fdatasync");
	assert_finding_has(finding, "path",
			   format_text("%s/appendonlydir/appendonly.aof.1.incr.aof", directory));
	assert_finding_has(finding, "stack", "flushAppendOnlyFile");
}

/*
 * Uses tmpfs, because even a buffered write may block on a disk that unrelated processes keep busy.
 */
ROOT_TEST(test_redis_without_fsync_has_no_finding)
{
	const json_t *const diagnosis = diagnose_redis(create_directory_in("/dev/shm"), "no");

	assert_no_finding(diagnosis);
	assert_true(record_get_number(diagnosis, "bursts") > 50);
}

ROOT_TEST(test_idle_nginx_has_no_finding)
{
	struct cgroup *const cgroup = cgroup_new("nginx");
	const char *const config = get_temp_path("nginx.conf");
	const int port = find_free_port();
	struct process *nginx;
	const json_t *diagnosis;

	write_file(config,
		   "daemon off; worker_processes 2; pid nginx.pid; events { }\n"
		   "http { access_log off; client_body_temp_path .; proxy_temp_path .;\n"
		   "fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;\n"
		   "server { listen 127.0.0.1:%d; return 204; } }\n",
		   port);
	nginx = process_launch(
		(struct launch){ ARGV("/usr/sbin/nginx", "-p", create_temp_dir("nginx"), "-e",
				      "stderr", "-c", config),
				 join_cgroup, cgroup });
	wait_until(count_occurrences(read_file(format_text("%s/cgroup.procs", cgroup->directory)),
				     "\n") == 3);
	diagnosis = run_why("-d", TRACE_DURATION, "--cgroup", cgroup->path);
	process_kill(nginx, SIGTERM);
	assert_no_finding(diagnosis);
	assert_int_equal(record_get_number(diagnosis, "threads"), 3);
	assert_true(get_idle_ns(diagnosis, "rt_sigsuspend", "certain") > SECOND);
}

static const json_t *diagnose_go(const char *journal, const char *request)
{
	const int port = find_free_port();
	const struct process *const service =
		process_launch((struct launch){ ARGV(get_build_path("tests/why/service"),
						     format_text("127.0.0.1:%d", port), journal),
						set_realtime_priority });

	start_load(port, request);
	return run_why_on_process(service);
}

ROOT_TEST(test_healthy_go_service_has_no_finding)
{
	const json_t *const diagnosis = diagnose_go(get_temp_path("journal"), HTTP_GET("/plain"));

	assert_no_finding(diagnosis);
	assert_true(record_get_number(diagnosis, "bursts") > 50);
}

ROOT_TEST(test_occasional_fsync_in_go_service_is_found)
{
	const char *const journal = format_text("%s/journal", create_directory_on_disk());
	const json_t *const finding =
		assert_first_finding(diagnose_go(journal, HTTP_GET("/audited")), "disk");

	assert_finding_has(finding, "syscall", "fsync");
	assert_finding_has(finding, "path", journal);
	assert_finding_has(finding, "stack", "main.audit");
}
