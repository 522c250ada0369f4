// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the labels that `by` adds, the max_series limit, and series eviction. */
#include "../harness/harness.h"

#include <probed/internal/layout.h>
#include <pthread.h>
#include <sys/socket.h>

#define COUNTER(options) WITH_PROBES("syscall-count = { syscalls = 'getppid'; " options " };")

struct pair {
	pid_t tid;
	int cpus[2];
};

static void *call_as_worker(void *context)
{
	struct pair *pair = context;

	set_comm("worker");
	pair->tid = gettid();
	pair->cpus[1] = pin_to_cpu(1);
	call_getppid(200);
	return NULL;
}

static void call_from_two_threads(void *context)
{
	struct pair *pair = context;
	pthread_t thread;

	set_comm("server");
	pair->cpus[0] = pin_to_cpu(0);
	call_getppid(100);
	assert_int_equal(pthread_create(&thread, NULL, call_as_worker, pair), 0);
	pthread_join(thread, NULL);
}

static size_t count_labels(struct process *probed, const char *probe)
{
	const json_t *record = json_array_get(get_records(probed, "syscall_* probe=%s", probe), 0);

	return json_object_size(json_object_get(record, "labels"));
}

#define BY(name, plugin, by) \
	name " = { plugin = '" plugin "'; pid = %1$d; syscalls = 'getppid'; by = " by "; };\n"

ROOT_TEST(test_each_by_value_adds_its_labels)
{
	struct pair *pair = allocate_shared(sizeof(*pair));
	struct process *work = workload_start(call_from_two_threads, pair);
	const struct cgroup *web = cgroup_new("web");
	/* clang-format off */
	struct process *probed = daemon_start(WITH_PROBES(
		BY("comm", "syscall-count", "'comm'")
		BY("process", "syscall-count", "'process'")
		BY("thread", "syscall-count", "'thread'")
		BY("cgroup", "syscall-count", "'cgroup'")
		BY("cpu", "syscall-count", "'cpu'")
		BY("all", "syscall-latency", "[ 'comm', 'process', 'thread', 'cgroup', 'cpu' ]")),
		work->pid);
	/* clang-format on */
	const pid_t pid = work->pid;

	cgroup_enter(web, pid);
	workload_finish(work);
	daemon_stop(probed);

	assert_int_equal(get_total(probed, "* probe=comm comm=server"), 300);
	assert_int_equal(count_labels(probed, "comm"), 2);
	assert_int_equal(get_total(probed, "* probe=process comm=server pid=%d", pid), 300);
	assert_int_equal(count_labels(probed, "process"), 3);
	assert_int_equal(get_total(probed, "* probe=thread thread=server tid=%d", pid), 100);
	assert_int_equal(get_total(probed, "* probe=thread thread=worker tid=%d", pair->tid), 200);
	assert_int_equal(get_total(probed, "* probe=thread comm=server pid=%d", pid), 300);
	assert_int_equal(get_total(probed, "* probe=cgroup cgroup=%s", web->path), 300);
	assert_int_equal(get_total(probed, "* probe=cpu cpu=%d", pair->cpus[1]),
			 pair->cpus[0] == pair->cpus[1] ? 300 : 200);
	assert_int_equal(
		get_total(probed,
			  "* probe=all pid=%d comm=server tid=%d thread=worker cgroup=%s cpu=%d",
			  pid, pair->tid, web->path, pair->cpus[1]),
		200);
	assert_int_equal(count_labels(probed, "all"), 7);
}

ROOT_TEST(test_cgroup_removed_before_report_is_named)
{
	struct cgroup *job = cgroup_describe(CGROUP_V2, "job");
	struct process *work = caller_start(10);
	struct process *probed = daemon_start(
		"interval = '1h'; sinks = { " JSON_SINK " };\n"
		"probes = { syscall-count = { pid = %d; syscalls = 'getppid'; by = 'cgroup'; }; };",
		work->pid);

	cgroup_enter(cgroup_create(job), work->pid);
	workload_step(work);
	process_kill(work, SIGKILL);
	cgroup_remove(job);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls cgroup=%s", job->path), 10);
}

ROOT_TEST(test_deep_cgroup_path_is_truncated)
{
	struct process *work = caller_start(10);
	struct process *probed = daemon_start(
		WITH_PROBES("syscall-count = { pid = %d; syscalls = 'getppid'; by = 'cgroup'; };"),
		work->pid);
	const struct cgroup *deepest = cgroup_new("0");
	const char *name = "0", *end;

	for (int level = 1; level < 20; level++)
		deepest = cgroup_new(name = format_text("%s/%d", name, level));
	cgroup_enter(deepest, work->pid);
	workload_step(work);
	daemon_stop(probed);
	end = deepest->path;
	for (int level = 0; level < 16; level++)
		end = strchr(end + 1, '/');
	assert_int_equal(get_total(probed, "syscall_calls cgroup=%.*s", (int)(end - deepest->path),
				   deepest->path),
			 10);
}

/* At each step, makes 10 calls under each of `per_step` previously unused names. */
static void call_under_new_names(void *per_step)
{
	for (unsigned int serial = 0;; wait_at_barrier()) {
		for (unsigned int i = 0; i < *(unsigned int *)per_step; i++) {
			set_comm(format_text("name%u", serial++));
			call_getppid(10);
		}
	}
}

#define LONG_INTERVAL(probes) "interval = '1h'; sinks = { " JSON_SINK " }; probes = {" probes "};"

/* Calls getppid() 7 times and getpgid() 3 times under each of 100 names. */
static void call_two_syscalls_under_new_names(void *unused)
{
	for (unsigned int i = 0; i < 100; i++) {
		set_comm(format_text("name%u", i));
		call_getppid(7);
		for (unsigned int call = 0; call < 3; call++)
			getpgid(0);
	}
}

ROOT_TEST(test_overflow_keeps_metric_labels_and_is_counted)
{
	struct process *work = workload_start(call_two_syscalls_under_new_names, NULL);
	struct process *probed = daemon_start(
		WITH_PROBES(
			"syscall-latency = { pid = %1$d; syscalls = [ 'getppid', 'getpgid' ]; by = 'comm'; max_series = 1; };"
			"syscall-count = { pid = %1$d; syscalls = [ 'getppid', 'getpgid' ]; by = 'process'; max_series = 1; };"),
		work->pid);

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency syscall=getppid"), 700);
	assert_int_equal(get_total(probed, "syscall_latency syscall=getpgid"), 300);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), 700);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getpgid"), 300);
	assert_true(get_total(probed, "syscall_latency comm=other") > 0);
	assert_int_equal(get_total(probed, "lost source=syscall-latency reason=max_series"),
			 get_total(probed, "syscall_latency comm=other"));
	assert_int_equal(get_total(probed, "lost source=syscall-count reason=max_series"),
			 get_total(probed, "syscall_calls comm=other pid=other"));
}

ROOT_TEST(test_overflow_without_by_uses_one_series_and_is_counted)
{
	struct process *work = workload_start(call_two_syscalls_under_new_names, NULL);
	struct process *probed = daemon_start(
		WITH_PROBES(
			"syscall-count = { pid = %d; syscalls = [ 'getppid', 'getpgid' ]; max_series = 1; };"),
		work->pid);

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), 700);
	assert_int_equal(get_total(probed, "syscall_calls syscall=other"), 300);
	assert_int_equal(get_total(probed, "lost reason=max_series"), 300);
}

ROOT_TEST(test_emitted_overflow_keeps_metric_labels_and_is_counted)
{
	struct process *probed = daemon_start(
		LONG_INTERVAL("emitter = { by = 'comm'; max_series = 4; };") "plugin_path = '%s';",
		get_build_path("tests/core/plugins"));

	daemon_stop(probed);
	assert_int_equal(get_total(probed, "emitted_bytes op=read"), 700);
	assert_int_equal(get_total(probed, "emitted_bytes op=write"), 300);
	assert_int_equal(json_array_size(get_records(probed, "emitted_bytes comm=name*")), 4);
	assert_int_equal(get_total(probed, "emitted_bytes op=read comm=other"), 686);
	assert_int_equal(get_total(probed, "lost source=emitter reason=max_series"), 196);
	assert_true(get_total(probed, "emitted_stacks comm=other") > 0);
	assert_int_equal(get_total(probed, "emitted_stacks op=read"), 700);
	assert_int_equal(get_total(probed, "emitted_stacks op=write"), 300);
}

/* Returns the total size of the BPF maps that the daemon has mapped. */
static uint64_t get_map_bytes(const struct process *probed)
{
	const char *const maps = read_file(format_text("/proc/%d/maps", probed->pid));
	uint64_t bytes = 0;

	for (const char *line = maps; *line; line = strchr(line, '\n') + 1) {
		char *end;
		const uint64_t start = strtoull(line, &end, 16);

		if (memmem(line, strcspn(line, "\n"), "bpf-map", strlen("bpf-map")))
			bytes += strtoull(end + 1, NULL, 16) - start;
	}
	return bytes;
}

ROOT_TEST(test_long_interval_reuses_idle_rows_and_keeps_totals)
{
	struct process *work = workload_start(call_under_new_names, &(unsigned int){ 4 });
	struct process *probed = daemon_start(
		LONG_INTERVAL(
			"syscall-count = { pid = %d; syscalls = 'getppid'; by = 'comm'; max_series = 8; };"),
		work->pid);

	for (unsigned int step = 0; step < 10; step++) {
		workload_step(work);
		sleep_for_ns(200 * MS);
	}
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), 400);
	/* An idle machine yields all 40 series. More than 8 proves that a row was reused. */
	assert_in_range(json_array_size(get_records(probed, "syscall_calls comm=name*")), 16, 40);
	assert_int_equal(get_total(probed, "syscall_calls comm=name*"),
			 10 * json_array_size(get_records(probed, "syscall_calls comm=name*")));
}

ROOT_TEST(test_run_by_process_attributes_short_lived_processes)
{
	struct process *probed = run_command(
		PROBED, "run", "syscall-count", "-o", "by=process", "--format", "json", "--", "sh",
		"-c", "i=0; while [ $i -lt 100 ]; do env true; i=$((i + 1)); done");

	assert_int_equal(probed->status, 0);
	assert_true(json_array_size(get_records(probed, "syscall_calls")) > 1024);
	assert_int_equal(get_total(probed, "syscall_calls pid=other"), 0);
	assert_int_equal(get_total(probed, "syscall_calls syscall=exit_group"), 101);
}

#define MIB (1ULL << 20)
#define NAMES_PER_STEP 1000

ROOT_TEST(test_kernel_memory_grows_with_series_in_use)
{
	struct process *work =
		workload_start(call_under_new_names, &(unsigned int){ NAMES_PER_STEP });
	struct process *probed = daemon_start(
		"interval = '200ms'; sinks = { " JSON_SINK " }; probes = {\n"
		"syscall-latency = { pid = %1$d; syscalls = 'getppid'; by = 'comm'; max_series = 262144; };\n"
		"syscall-count = { pid = %1$d; syscalls = 'getppid'; by = 'comm'; max_series = 5000; }; };",
		work->pid);
	const uint64_t initial_bytes = get_map_bytes(probed);

	assert_in_range(initial_bytes, 1, 48 * MIB);
	/*
	 * Grow past the first segment. Each report follows a check for free rows, so no series
	 * overflows.
	 */
	for (unsigned int step = 1; step <= 5; step++) {
		workload_step(work);
		wait_until(count_occurrences(get_stdout(probed), "\"name") >=
			   2UL * step * NAMES_PER_STEP);
	}
	assert_in_range(get_map_bytes(probed) - initial_bytes, 8 * MIB, 10 * MIB);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency comm=name*"), 5 * NAMES_PER_STEP * 10);
	assert_int_equal(get_total(probed, "syscall_latency comm=name4999"), 10);
	assert_int_equal(get_total(probed, "syscall_calls comm=name*"), 5 * NAMES_PER_STEP * 10);
	assert_int_equal(get_total(probed, "lost reason=max_series"), 0);
}

#define SEGMENTED(plugin, options) plugin " = { max_series = 4097; " options " };\n"
#define SEGMENTED_BY_THREAD(plugin, options) \
	SEGMENTED(plugin, "pid = %1$d; by = [ 'thread', 'cgroup' ]; " options)

/* With the default configuration this code is dead and not verified, so no other test covers it. */
ROOT_TEST(test_every_probe_loads_with_segments_and_overflow_tables)
{
	struct process *work = caller_start(10);
	/* clang-format off */
	struct process *probed = daemon_start(WITH_PROBES(
		SEGMENTED("block", "by = 'cpu';")
		SEGMENTED("softirq", "by = 'cpu';")
		SEGMENTED_BY_THREAD("bursts", "")
		SEGMENTED_BY_THREAD("offcpu", "")
		SEGMENTED_BY_THREAD("profile", "")
		SEGMENTED_BY_THREAD("runq", "blame = true;")
		SEGMENTED_BY_THREAD("signal-latency", "")
		SEGMENTED_BY_THREAD("syscall-count", "")),
		work->pid);
	/* clang-format on */

	workload_step(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid tid=%d", work->pid), 10);
}

ROOT_TEST(test_check_reports_kernel_memory_without_privilege)
{
	const char *const path = write_config_file(
		WITH_PROBES("syscall-latency = { pid = %d; by = 'comm'; max_series = 262144; };"),
		getpid());
	struct process *check = process_wait(process_launch((struct launch){
		.argv = ARGV(PROBED, "check", "-c", path), .prepare = drop_capabilities }));
	const uint64_t mapped_mib = get_map_bytes(daemon_launch((struct launch){ 0 }, path)) / MIB;
	/* syscall-latency has one histogram metric and one counter metric. */
	const uint64_t series_mib =
		262144 *
		(2 * sizeof(struct probed_row) + sizeof(struct probed_histogram_shard) +
		 sizeof(struct probed_counter_shard)) /
		MIB;

	assert_int_equal(check->status, 0);
	/* The daemon does not map the timers, which take 2 to 16 MiB. */
	assert_in_range(parse_number_after(get_stdout(check), "about ", 0), mapped_mib,
			mapped_mib + 17);
	assert_in_range(parse_number_after(get_stdout(check), "up to ", 0),
			series_mib + mapped_mib - 1, series_mib + mapped_mib + 18);
}

static uint64_t step_and_count_named(struct process *work, struct process *probed, uint64_t *calls)
{
	workload_step(work);
	*calls += 10;
	wait_until(get_total(probed, "syscall_calls") == *calls);
	return get_total(probed, "syscall_calls comm=name*");
}

ROOT_TEST(test_idle_series_are_evicted_for_new_series)
{
	struct process *work = workload_start(call_under_new_names, &(unsigned int){ 1 });
	struct process *probed =
		daemon_start(COUNTER("pid = %d; by = 'comm'; max_series = 4;"), work->pid);
	uint64_t calls = 0;

	/* Eight named series require each of the four rows to be used twice. */
	wait_until(step_and_count_named(work, probed, &calls) >= 80);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), calls);
}

ROOT_TEST(test_scraped_series_are_bounded_by_max_series_under_churn)
{
	const int port = find_free_port();
	struct process *work = workload_start(call_under_new_names, &(unsigned int){ 4 });
	struct process *probed = daemon_start(
		"interval = '10ms'; sinks = { " JSON_SINK
		" prometheus = { address = '127.0.0.1:%d'; }; };\n"
		"probes = { syscall-count = { pid = %d; syscalls = 'getppid'; by = 'comm'; max_series = 4; }; };",
		port, work->pid);
	static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
	const size_t response_capacity = MIB;
	char *const response = allocate_zeroed(response_capacity);
	int connection;

	for (const uint64_t start = get_time_ns();
	     get_total(probed, "syscall_calls comm=name*") < 24 * 10;) {
		const uint64_t calls = get_total(probed, "syscall_calls") + 4 * 10;

		assert_true(get_time_ns() - start < TIMEOUT_NS);
		workload_step(work);
		wait_until(get_total(probed, "syscall_calls") == calls);
	}
	connection = defer_close(connect_to_port(port));
	MUST(write(connection, request, strlen(request)));
	MUST(recv(connection, response, response_capacity - 1, MSG_WAITALL));
	assert_in_range(count_occurrences(response, "comm=\"name"), 4, 4 * 4);
}

/* Cycles through more names than there are rows, with pauses that let some series be evicted. */
static void call_under_recurring_names(void *unused)
{
	for (unsigned int round = 0; round < 60; round++) {
		for (unsigned int i = 0; i < 200; i++) {
			set_comm(format_text("name%u", (round / 5 * 3 + i % 3) % 12));
			call_getppid(5);
		}
		sleep_for_ns(round % 7 * 5 * MS);
	}
}

ROOT_TEST(test_totals_are_exact_during_eviction)
{
	struct process *work = workload_start(call_under_recurring_names, NULL);
	struct process *probed = daemon_start(
		"interval = '10ms'; sinks = { " JSON_SINK " }; probes = {\n"
		"syscall-latency = { pid = %d; syscalls = 'getppid'; by = 'comm'; max_series = 4; };};",
		work->pid);

	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency"), 60 * 200 * 5);
	/* A reused row must not retain the counts of its previous series. */
	for (unsigned int name = 0; name < 12; name++)
		assert_in_range(get_total(probed, "syscall_latency comm=name%u", name), 0,
				15 * 67 * 5);
}

#define SYSCALL_COUNT 5

struct phased_calls {
	unsigned int numbers[SYSCALL_COUNT]; /* syscall numbers that no kernel implements */
	uint64_t calls[SYSCALL_COUNT];
};

/*
 * numbers[0] and numbers[1] go idle until the last two numbers reuse their shards, and then resume.
 */
static void call_in_phases(void *context)
{
	static const unsigned int busy[] = { 0x03, 0x04, 0x1c, 0x1f };
	struct phased_calls *phased_calls = context;

	for (size_t phase = 0; phase < COUNT_OF(busy); phase++)
		for (const uint64_t end = get_time_ns() + 400 * MS; get_time_ns() < end;)
			for (int i = 0; i < SYSCALL_COUNT; i++)
				if (busy[phase] >> i & 1)
					phased_calls->calls[i] +=
						syscall(phased_calls->numbers[i]) < 0;
}

ROOT_TEST(test_series_stay_separate_when_shards_and_cache_slots_are_reused)
{
	struct phased_calls *phased_calls = allocate_shared(sizeof(*phased_calls));
	struct process *work = workload_start(call_in_phases, phased_calls);
	struct process *probed = daemon_start(
		WITH_PROBES("syscall-count = { pid = %1$d; }; syscall-latency = { pid = %1$d; };"),
		work->pid);

	*phased_calls = (struct phased_calls){ .numbers = { 600, 604, 601, 602, 603 } };
	while (PROBED_LOOKUP_CACHE_SLOT(phased_calls->numbers[1]) !=
	       PROBED_LOOKUP_CACHE_SLOT(phased_calls->numbers[0]))
		phased_calls->numbers[1]++;
	workload_finish(work);
	daemon_stop(probed);
	for (int i = 0; i < SYSCALL_COUNT; i++) {
		const char *selector = format_text("syscall=*%u", phased_calls->numbers[i]);

		assert_true(phased_calls->calls[i] > 0);
		assert_int_equal(get_total(probed, "syscall_calls %s", selector),
				 phased_calls->calls[i]);
		assert_int_equal(get_total(probed, "syscall_latency %s", selector),
				 phased_calls->calls[i]);
		assert_int_equal(get_total(probed, "syscall_errors %s", selector),
				 phased_calls->calls[i]);
	}
}
