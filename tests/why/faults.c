// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each test injects one fault into a mostly idle server. The first finding must identify the fault.
 */
#include "server.h"

#include <linux/filter.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define FILE_BYTES (4 << 20)
#define PAGE 4096

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int disk_fd, udp_fd;
static char *mapped;

ROOT_TEST(test_healthy_server_has_no_finding)
{
	const json_t *const diagnosis = run_why_on_process(server_start((struct server){ 0 }));
	const uint64_t interval = record_get_number(diagnosis, "interval_ns");
	uint64_t accounted = get_idle_ns(diagnosis, "futex", "assumed") +
			     get_idle_ns(diagnosis, "epoll_wait", "certain") +
			     get_idle_ns(diagnosis, "epoll_pwait", "certain");
	const json_t *ns;
	const char *cause;

	assert_no_finding(diagnosis);
	assert_int_equal(record_get_number(diagnosis, "threads"), SERVER_THREADS);
	assert_true(record_get_number(diagnosis, "bursts") > 100);
	json_object_foreach(json_object_get(diagnosis, "causes_ns"), cause, ns)
		accounted += json_integer_value(ns);
	assert_in_range(accounted / SERVER_THREADS, interval * 8 / 10, interval * 12 / 10);
}

static void compute_in_every_request(unsigned int request)
{
	compute_for_ns(1500 * US);
}

/* Half of the server's bursts belong to the dispatcher, and are 100 times shorter. */
ROOT_TEST(test_uniform_cpu_requests_have_no_finding)
{
	assert_no_finding(
		run_why_on_process(server_start((struct server){ compute_in_every_request })));
}

/* Uses a loop device, because the VM has no other disk. */
static const struct loop *open_disk(void)
{
	const struct loop *const loop = loop_new(FILE_BYTES);

	disk_fd = defer_close(open(loop->path, O_RDWR | O_CLOEXEC));
	return loop;
}

/*
 * The write runs in a separate request, because under emulation the copy takes longer than the
 * sync.
 */
static void audit_write(void)
{
	static const char records[FILE_BYTES / 4];

	MUST(pwrite(disk_fd, records, sizeof(records), 0));
}

static VISIBLE_FRAME void audit_flush(void)
{
	MUST(fdatasync(disk_fd));
}

static void sync_rarely(unsigned int request)
{
	if (request % 50 == 25)
		audit_write();
	if (request % 50 == 0)
		audit_flush();
}

static void assert_names_sync(const json_t *finding, const struct loop *loop, const char *stack)
{
	assert_finding_has(finding, "syscall", "fdatasync");
	assert_finding_has(finding, "path", loop->path);
	assert_finding_has(finding, "device", loop->name);
	assert_finding_has(finding, stack, "audit_flush");
	assert_finding_has(finding, stack, "handle_request");
}

ROOT_TEST(test_occasional_fdatasync_is_found)
{
	const struct loop *const loop = open_disk();
	const struct process *const server = server_start((struct server){ sync_rarely });

	assert_names_sync(assert_first_finding(run_why_on_process(server), "disk"), loop, "stack");
}

static VISIBLE_FRAME void log_request(unsigned int request)
{
	if (request % 24 == 12)
		audit_write();
	pthread_mutex_lock(&table_lock);
	if (request % 24 == 0)
		audit_flush();
	pthread_mutex_unlock(&table_lock);
}

ROOT_TEST(test_fdatasync_under_mutex_is_found)
{
	const struct loop *const loop = open_disk();
	const json_t *const diagnosis =
		run_why_on_process(server_start((struct server){ log_request, .batch = 12 }));
	const json_t *const lock = assert_first_finding_after_self_contention(diagnosis, "lock");

	assert_finding_has(lock, "stack", "log_request");
	assert_finding_has(lock, "holder", "disk");
	assert_names_sync(lock, loop, "holder_stack");
}

static VISIBLE_FRAME void update_table(unsigned int request)
{
	pthread_mutex_lock(&table_lock);
	compute_for_ns(400 * US);
	pthread_mutex_unlock(&table_lock);
}

/*
 * With one CPU per thread, all threads would wait for the lock. With fewer CPUs, some wait for a
 * CPU.
 */
ROOT_TEST(test_lock_convoy_is_found)
{
	const json_t *const lock = assert_first_finding(
		run_why_on_process(server_start((struct server){ update_table, .batch = 12 })),
		"lock");

	assert_finding_has(lock, "stack", "update_table");
	assert_finding_has(lock, "holder_stack", "update_table");
}

/* Makes the futex calls of Rust's mutex, which condition variables also make. */
static VISIBLE_FRAME void refresh_cache(unsigned int request)
{
	static int word;

	while (__atomic_exchange_n(&word, 2, __ATOMIC_ACQUIRE))
		syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 2, NULL, NULL, ~0);
	if (request % 20 == 0)
		sleep_for_ns(20 * MS);
	__atomic_store_n(&word, 0, __ATOMIC_RELEASE);
	syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

ROOT_TEST(test_futex_mutex_with_sleeping_holder_is_found)
{
	const json_t *const lock = assert_first_finding(
		run_why_on_process(server_start((struct server){ refresh_cache })), "lock");

	assert_finding_has(lock, "holder", "other_wait");
	assert_finding_has(lock, "syscall", "clock_nanosleep");
	assert_finding_has(lock, "holder_stack", "refresh_cache");
}

static VISIBLE_FRAME void lock_without_unlock(unsigned int request)
{
	pthread_mutex_lock(&table_lock);
}

ROOT_TEST(test_deadlock_before_attach_is_found)
{
	const struct process *const server = server_start((struct server){ lock_without_unlock });

	assert_finding_has(assert_first_finding(run_why_on_process(server), "lock"), "stack",
			   "lock_without_unlock");
}

static void share_first_cpu(void *cgroup)
{
	pin_to_cpu(0);
	if (cgroup)
		cgroup_enter(cgroup, 0);
}

struct hog {
	const char *comm;
	struct cgroup *cgroup;
	bool is_realtime;
};

static void run_hog(void *context)
{
	const struct hog *const self = context;

	share_first_cpu(self->cgroup);
	set_comm(self->comm);
	if (self->is_realtime)
		set_realtime_priority(NULL);
	for (;;) {
		spin_for_ns(12 * MS);
		sleep_for_ns(8 * MS);
	}
}

static void run_realtime_on_first_cpu(void *unused)
{
	share_first_cpu(NULL);
	set_realtime_priority(NULL);
}

ROOT_TEST(test_cpu_contention_from_other_cgroup_is_found)
{
	struct hog neighbour = { make_unique_comm("hog"), cgroup_new("batch"),
				 .is_realtime = true };
	const struct process *const server =
		server_start((struct server){ .prepare = run_realtime_on_first_cpu });
	const json_t *finding;

	workload_release(workload_start(run_hog, &neighbour));
	finding = assert_first_finding(run_why_on_process(server), "cpu_contention");
	assert_finding_has(finding, "culprit", neighbour.comm);
	assert_finding_has(finding, "culprit_cgroup", neighbour.cgroup->path);
}

static void compute_briefly(unsigned int request)
{
	spin_for_ns(scale_timeout(500 * US));
}

ROOT_TEST(test_cpu_quota_is_not_blamed_on_neighbour)
{
	struct cgroup *const limited = create_cgroup_with_quota();
	struct hog neighbour = { make_unique_comm("by") };
	const struct process *server;

	server = server_start((struct server){ compute_briefly, share_first_cpu, limited });
	workload_release(workload_start(run_hog, &neighbour));
	assert_finding_has(assert_first_finding(run_why_on_process(server), "cpu_quota"),
			   "culprit_cgroup", limited->path);
}

static VISIBLE_FRAME void look_up_index(unsigned int request)
{
	if (request % 10)
		return;
	MUST(madvise(mapped, FILE_BYTES, MADV_DONTNEED));
	assert_int_equal(posix_fadvise(disk_fd, 0, 0, POSIX_FADV_DONTNEED), 0);
	for (size_t page = 0; page < 32; page++)
		(void)*(volatile char *)(mapped + page * PAGE);
}

static void map_disk(void *unused)
{
	set_realtime_priority(NULL);
	mapped = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, disk_fd, 0);
	assert_true(mapped != MAP_FAILED);
	MUST(madvise(mapped, FILE_BYTES, MADV_RANDOM));
}

ROOT_TEST(test_major_page_faults_are_found)
{
	const char *const path = format_text("%s/index", create_directory_on_disk());
	const json_t *finding;

	write_file(path, "%*s", FILE_BYTES, "");
	disk_fd = defer_close(open(path, O_RDONLY | O_CLOEXEC));
	MUST(fsync(disk_fd));
	finding = assert_first_finding(
		run_why_on_process(server_start((struct server){ look_up_index, map_disk })),
		"page_faults");
	assert_finding_has(finding, "path", path);
	assert_finding_has(finding, "stack", "look_up_index");
}

static void ignore_signal(int number)
{
}

static void catch_signal(void *unused)
{
	set_realtime_priority(NULL);
	signal(SIGUSR1, ignore_signal);
}

static void send_signals(void *server)
{
	set_comm("storm");
	set_realtime_priority(NULL);
	for (;;) {
		MUST(kill(((struct process *)server)->pid, SIGUSR1));
		sleep_for_ns(20 * US);
	}
}

ROOT_TEST(test_signal_storm_is_found)
{
	struct process *const server = server_start((struct server){ .prepare = catch_signal });
	const json_t *finding;

	workload_release(workload_start(send_signals, server));
	finding = assert_first_finding(run_why_on_process(server), "signals");
	assert_finding_has(finding, "signal", "SIGUSR1");
	assert_finding_has(finding, "culprit", "storm");
}

static VISIBLE_FRAME void compress_report(unsigned int request)
{
	if (request % 50 == 0)
		compute_for_ns(scale_timeout(20 * MS));
}

ROOT_TEST(test_cpu_bound_function_is_found)
{
	const json_t *const finding = assert_first_finding(
		run_why_on_process(server_start((struct server){ compress_report })), "cpu");

	assert_finding_has(finding, "stack", "compress_report");
	assert_in_range(record_get_number(finding, "time_ns") /
				record_get_number(finding, "bursts"),
			scale_timeout(10 * MS), scale_timeout(25 * MS));
}

/* On loopback, the sender runs the softirq that receives each datagram. */
static void send_datagram_burst(unsigned int request)
{
	for (int i = 0; request % 20 == 0 && i < 1000; i++)
		send(udp_fd, "", 1, 0);
}

ROOT_TEST(test_softirq_time_in_slow_packet_filter_is_found)
{
	struct sock_filter steps[1000];
	const struct sock_fprog filter = { COUNT_OF(steps), steps };

	for (size_t i = 0; i < COUNT_OF(steps); i++)
		steps[i] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 3);
	steps[COUNT_OF(steps) - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	udp_fd = open_udp_to_self();
	MUST(setsockopt(udp_fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)));
	get_finding(run_why_on_process(server_start((struct server){ send_datagram_burst })),
		    "softirq");
}

static _Noreturn void *run_compiler_thread(void *unused)
{
	set_comm("C2 CompilerThre");
	for (;;) {
		compute_for_ns(10 * MS);
		sleep_for_ns(70 * MS);
	}
}

static void start_compiler(void *unused)
{
	pthread_t compiler;

	set_realtime_priority(NULL);
	assert_int_equal(pthread_create(&compiler, NULL, run_compiler_thread, NULL), 0);
}

ROOT_TEST(test_background_thread_is_excluded_by_default)
{
	const struct process *const server =
		server_start((struct server){ .prepare = start_compiler });
	const json_t *const diagnosis = run_why_on_process(server);

	assert_no_finding(diagnosis);
	assert_finding_has(json_array_get(json_object_get(diagnosis, "background"), 0), "thread",
			   "C2 CompilerThre");
	assert_finding_has(
		assert_first_finding(run_why_on_process(server, "-o", "background=other"), "cpu"),
		"stack", "run_compiler_thread");
}

static VISIBLE_FRAME void back_off(unsigned int request)
{
	if (request % 20 == 0)
		sleep_for_ns(10 * MS);
}

ROOT_TEST(test_ambiguous_wait_is_listed_and_can_be_marked_busy)
{
	const struct process *const server = server_start((struct server){ back_off });
	const json_t *const assumed = run_why_on_process(server), *finding;

	assert_no_finding(assumed);
	assert_true(get_idle_ns(assumed, "clock_nanosleep", "assumed") >= 10 * MS);
	finding = assert_first_finding(run_why_on_process(server, "-o", "busy=clock_nanosleep"),
				       "other_wait");
	assert_finding_has(finding, "syscall", "clock_nanosleep");
	assert_finding_has(finding, "stack", "back_off");
}

ROOT_TEST(test_lock_wait_can_be_marked_idle)
{
	const json_t *const diagnosis = run_why_on_process(
		server_start((struct server){ lock_without_unlock }), "-o", "idle=futex");

	assert_no_finding(diagnosis);
	assert_true(get_idle_ns(diagnosis, "futex", "chosen") > WORKERS * SECOND);
}

static VISIBLE_FRAME void run_event_loop(void *unused)
{
	const int poller = MUST(epoll_create1(0));
	struct epoll_event event;

	set_realtime_priority(NULL);
	for (;;) {
		epoll_wait(poller, &event, 1, 0);
		compute_for_ns(50 * US);
	}
}

ROOT_TEST(test_saturated_event_loop_is_found)
{
	struct process *const loop = workload_start(run_event_loop, NULL);
	const json_t *finding;

	workload_release(loop);
	finding = get_finding(run_why_on_process(loop), "cpu");
	assert_finding_has(finding, "pattern", "saturated");
	assert_finding_has(finding, "stack", "run_event_loop");
}

static void join_cgroup_with_escape_in_comm(void *cgroup)
{
	set_comm("api\033[2J");
	join_cgroup(cgroup);
}

ROOT_TEST(test_text_report_and_flame_graph_for_cgroup)
{
	struct cgroup *const cgroup = cgroup_new("api");
	const struct process *const server = server_start(
		(struct server){ compress_report, join_cgroup_with_escape_in_comm, cgroup });
	const char *const text =
		get_stdout(run_command(PROBED, "why", "--cgroup", cgroup->path, "-d",
				       TRACE_DURATION, "--flamegraph", create_temp_dir("graph")));

	assert_contains(text, format_text("api\\x1b[2J (pid %d), 17 threads, ", server->pid));
	assert_contains(text, "\n1. cpu ");
	assert_contains(text, "compress_report <- handle_request <- run_worker\n");
	assert_contains(text, "\nNot the cause: disk");
	assert_contains(text, "\nLeft out as idle: ");
	assert_contains(text, "\nAmbiguous, taken as idle: ");
	assert_contains(text, "\nNot seen: ");
	assert_contains(
		get_stdout(run_command("grep", "-rh", "handle_request;", get_temp_path("graph"))),
		"handle_request;compress_report");
}

ROOT_TEST(test_daemon_diagnoses_each_interval)
{
	const struct process *const server = server_start((struct server){ compress_report });
	struct process *const probed =
		daemon_start("interval = '500ms'; probes = { bursts = { pid = %d; }; };"
			     "sinks = { why = { format = 'json'; quiet = true; }; };",
			     server->pid);

	wait_until(count_occurrences(get_stdout(probed), "\"findings\":[{\"cause\":\"cpu\"") >= 3);
	daemon_stop(probed);
	assert_contains(get_stdout(probed), "compress_report");
	assert_lacks(get_stdout(probed), "\"findings\":[]");
}

ROOT_TEST(test_command_and_children_are_traced)
{
	const char *const path = format_text("%s/journal", create_directory_on_disk());
	const char *const script = format_text(
		"dd if=/dev/zero of=%s bs=4k count=500 oflag=dsync status=none; exit 3", path);
	struct process *const probed = process_wait(process_launch((struct launch){
		ARGV(PROBED, "why", "--", "sh", "-c", script), set_realtime_priority }));

	assert_int_equal(probed->status, 3);
	assert_contains(get_stdout(probed), "\n1. disk ");
	assert_contains(get_stdout(probed), format_text(" in write(%s) on ", path));
}

TEST(test_why_requires_target)
{
	struct process *const probed = run_command(PROBED, "why");

	assert_int_equal(probed->status, 2);
	assert_contains(get_stderr(probed), "needs a target");
}
