// SPDX-License-Identifier: BSD-2-Clause
#include "bench.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define BLOCK 4096
#define THREADS 10000
#define THREAD_STACK (64 << 10)

static int fd, request_pipe[2], reply_pipe[2];
static char byte;

static void call_getppid_once(void)
{
	call_getppid(1);
}

const struct load getppid_loop = { .step = call_getppid_once, .events_per_step = 1 };

static const struct cgroup *cgroup;

const struct cgroup *get_workload_cgroup(void)
{
	return cgroup;
}

static void make_cgroup(void)
{
	cgroup = cgroup_new("bench");
}

static void enter_cgroup(void)
{
	cgroup_enter(cgroup, 0);
}

const struct load getppid_in_cgroup = { .prepare = make_cgroup,
					.begin = enter_cgroup,
					.step = call_getppid_once,
					.events_per_step = 1 };

static void *echo_bytes(void *unused)
{
	char received;

	while (read(request_pipe[0], &received, 1) == 1)
		MUST(write(reply_pipe[1], &received, 1));
	return NULL;
}

static void start_echo_thread(void)
{
	pthread_t thread;

	MUST(pipe(request_pipe));
	MUST(pipe(reply_pipe));
	assert_int_equal(pthread_create(&thread, NULL, echo_bytes, NULL), 0);
}

static void exchange_byte(void)
{
	MUST(write(request_pipe[1], &byte, 1));
	MUST(read(reply_pipe[0], &byte, 1));
}

/* One event is a wakeup and its context switch. */
const struct load pipe_ping_pong = { .begin = start_echo_thread,
				     .step = exchange_byte,
				     .events_per_step = 2 };

static void do_nothing(int signal)
{
}

static void catch_signal(void)
{
	MUST(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing }, NULL));
}

static void signal_self(void)
{
	static pid_t self;

	self = self ?: getpid();
	MUST(kill(self, SIGUSR1));
}

const struct load signal_to_self = { .begin = catch_signal,
				     .step = signal_self,
				     .events_per_step = 1 };

static void open_socket(void)
{
	fd = open_udp_to_self();
}

static void send_packet(void)
{
	MUST(send(fd, &byte, 1, 0));
	MUST(recv(fd, &byte, 1, 0));
}

const struct load loopback_udp = { .prepare = open_socket,
				   .step = send_packet,
				   .events_per_step = 1 };

static void open_disk(void)
{
	const int backing = defer_close(memfd_create("disk", MFD_CLOEXEC));

	MUST(ftruncate(backing, 16 * BLOCK));
	fd = defer_close(open(loop_new_from_fd(backing)->path, O_RDONLY | O_DIRECT | O_CLOEXEC));
}

static void read_block(void)
{
	static _Alignas(BLOCK) char block[BLOCK];

	MUST(pread(fd, block, BLOCK, 0));
}

const struct load direct_reads = { .prepare = open_disk, .step = read_block, .events_per_step = 1 };

static _Noreturn void *call_getppid_forever(void *unused)
{
	for (;;)
		call_getppid(1000);
}

static void start_second_caller(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	cpu_set_t other_cpus;

	memset(&other_cpus, 0xff, sizeof(other_cpus));
	CPU_CLR(sched_getcpu(), &other_cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(other_cpus), &other_cpus);
	assert_int_equal(pthread_create(&thread, &attributes, call_getppid_forever, NULL), 0);
}

/* Both threads update the same series. */
const struct load getppid_on_two_cpus = { .begin = start_second_caller,
					  .step = call_getppid_once,
					  .events_per_step = 1 };

static sem_t semaphores[THREADS], done;

static void *acknowledge_wakeups(void *semaphore)
{
	while (!sem_wait(semaphore))
		sem_post(&done);
	return NULL;
}

static void start_threads(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK);
	sem_init(&done, 0, 0);
	for (int i = 0; i < THREADS; i++) {
		sem_init(&semaphores[i], 0, 0);
		assert_int_equal(
			pthread_create(&thread, &attributes, acknowledge_wakeups, &semaphores[i]),
			0);
	}
}

static void wake_next_thread(void)
{
	static unsigned int next;

	sem_post(&semaphores[next++ % THREADS]);
	sem_wait(&done);
}

const struct load ten_thousand_threads = { .begin = start_threads,
					   .step = wake_next_thread,
					   .warm_up_events = 2 * THREADS,
					   .events_per_step = 2 };

static int redis_port;
static FILE *redis;

static void pin_to_workload_cpu(void *unused)
{
	pin_to_cpu(WORKLOAD_CPU);
}

/* Server and client share one CPU, so their combined throughput is CPU-bound. */
static void start_redis(void)
{
	const char *port = format_text("%d", redis_port = find_free_port());

	process_launch(
		(struct launch){ .argv = ARGV("redis-server", "--bind", "127.0.0.1", "--port", port,
					      "--save", "", "--dir", create_temp_dir("redis")),
				 .prepare = pin_to_workload_cpu });
	wait_until(is_port_open(redis_port));
	process_launch(
		(struct launch){ .argv = ARGV("redis-benchmark", "-h", "127.0.0.1", "-p", port,
					      "-t", "get", "-n", "2000000000", "--csv"),
				 .prepare = pin_to_workload_cpu });
}

static void connect_to_redis(void)
{
	redis = fdopen(connect_to_port(redis_port), "r");
}

static uint64_t read_reply_field(const char *key)
{
	char line[256];

	while (fgets(line, sizeof(line), redis))
		if (!strncmp(line, key, strlen(key)))
			return strtoull(line + strlen(key), NULL, 10);
	fail_test("redis did not report %s", key);
}

static struct progress query_redis_progress(void)
{
	struct progress progress;

	MUST(dprintf(fileno(redis), "INFO server stats\r\n"));
	progress.ns = read_reply_field("server_time_usec:") * US;
	progress.events = read_reply_field("total_commands_processed:");
	return progress;
}

const struct load redis_gets = { .prepare = start_redis,
				 .begin = connect_to_redis,
				 .progress = query_redis_progress };
