// SPDX-License-Identifier: BSD-2-Clause
/* Tests that the daemon keeps counting, or reports its losses, when resources fail. */
#include "../core/stacks/support.h"
#include "stress.h"

#include <fnmatch.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define FLOOD TIMER("slower_than = '1ns'; max_events = 1000000;")
#define BY_NAME COUNTER("by = 'comm';")
#define PROMETHEUS "prometheus = { address = '127.0.0.1:%2$d'; };"

static uint64_t count_accounted_events(struct process *probed)
{
	return count_events(probed, "syscall_latency") + get_total(probed, "lost source=timer") +
	       get_total(probed, "sink_dropped sink=stdout");
}

ROOT_TEST(test_every_flood_event_is_reported_or_counted)
{
	const unsigned int bursts = get_test_size(1, 10), calls = bursts * 100000;
	struct process *const work = caller_start(calls / bursts);
	struct process *const probed = start_sanitized_daemon(WITH_PROBES(FLOOD), work->pid);

	for (unsigned int i = 0; i < bursts; i++)
		workload_step(work);
	wait_until(count_accounted_events(probed) >= calls);
	daemon_stop(probed);
	printf("%u events: %zu reported, %lu lost, %lu dropped\n", calls,
	       count_events(probed, "syscall_latency"), get_total(probed, "lost"),
	       get_total(probed, "sink_dropped"));
	assert_int_equal(count_accounted_events(probed), calls);
	assert_int_equal(get_total(probed, "syscall_latency"), calls);
	assert_int_equal(get_total(probed, "syscall_latency_slow"), calls);
}

static const char *build_config_with_sink(pid_t pid, const char *sink)
{
	return format_text("interval = '10ms'; plugin_path = '%2$s'; probes = { " FLOOD "};\n"
			   "sinks = { stdout = { format = 'json'; types = 'counter'; }; %3$s };",
			   pid, get_build_path("tests/stress"), sink);
}

static bool step_and_check_overflow(struct process *work, struct process *probed, uint64_t *calls)
{
	workload_step(work);
	*calls += 10000;
	return get_total(probed, "sink_dropped sink=hanging");
}

ROOT_TEST(test_hung_sink_blocks_nothing_and_can_be_removed)
{
	struct process *const work = caller_start(10000);
	struct process *const probed =
		start_sanitized_daemon("%s", build_config_with_sink(work->pid, ""));
	const struct footprint before = get_footprint(probed);
	uint64_t calls = 0;

	for (unsigned int round = 0; round < get_test_size(1, 10); round++) {
		daemon_reload(probed, "%s", build_config_with_sink(work->pid, "hanging = { };"));
		wait_until(step_and_check_overflow(work, probed, &calls));
		daemon_reload(probed, "%s", build_config_with_sink(work->pid, ""));
		wait_until(is_footprint_within(probed, before));
	}
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency_slow"), calls);
	assert_contains(get_stderr(probed), "hanging: stopped with");
}

ROOT_TEST(test_permanently_hung_sink_has_bounded_memory_and_allows_exit)
{
	struct process *const work = caller_start(10000);
	struct process *const probed = daemon_start(
		"%s", build_config_with_sink(work->pid, "hanging = { for_ever = true; };"));
	uint64_t calls = 0, full_queue_bytes;

	wait_until(step_and_check_overflow(work, probed, &calls));
	full_queue_bytes = get_anonymous_bytes(probed);
	for (unsigned int i = 0; i < get_test_size(10, 1000); i++)
		step_and_check_overflow(work, probed, &calls);
	assert_true(get_anonymous_bytes(probed) < full_queue_bytes + (2 << 20));
	assert_int_equal(process_kill(probed, SIGTERM)->status, 1);
	assert_int_equal(get_total(probed, "syscall_latency_slow"), calls);
	assert_contains(get_stderr(probed), "hanging: is stuck");
}

static void write_to_small_disk(void *disk)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount("tmpfs", disk, "tmpfs", 0, "size=8m"));
	MUST(dup2(open(format_text("%s/json", (char *)disk), O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
		  STDOUT_FILENO));
}

static void call_under_many_names(void *unused)
{
	for (;; wait_at_barrier()) {
		for (unsigned int i = 0; i < 100; i++) {
			set_comm(format_text("name%u", i));
			call_getppid(1);
		}
	}
}

/*
 * Returns a path to the file that stays readable after the daemon's mount namespace is destroyed.
 */
static const char *pin_file(const char *directory, const char *name)
{
	return format_text(
		"/proc/%d/fd/%d", getpid(),
		defer_close(open(format_text("%s/%s", directory, name), O_RDONLY | O_CLOEXEC)));
}

static uint64_t sum_csv_calls(const char *text)
{
	static const char before_interval[] = "}\",,";
	uint64_t calls = 0;

	while ((text = strstr(text, ",syscall_calls,"))) {
		text = strchr(strstr(text, before_interval) + strlen(before_interval), ',');
		calls += strtoull(text + 1, NULL, 10);
	}
	return calls;
}

ROOT_TEST(test_full_disk_neither_truncates_nor_duplicates_records)
{
	const unsigned int rounds = get_test_size(2, 50);
	const char *const disk = create_temp_dir("disk");
	const int port = find_free_port();
	struct process *const work = workload_start(call_under_many_names, NULL);
	struct process *const probed = launch_sanitized_daemon(
		(struct launch){ .prepare = write_to_small_disk, .context = (void *)disk },
		write_config_file("interval = '20ms'; probes = { " BY_NAME "};\n"
				  "sinks = { " JSON_SINK PROMETHEUS
				  "csv = { path = '%3$s/csv'; }; };",
				  work->pid, port, disk));
	const char *const inside = format_text("/proc/%d/root%s", probed->pid, disk);
	const char *const json = pin_file(inside, "json"), *const csv = pin_file(inside, "csv");
	const int filler_fd =
		defer_close(open(format_text("%s/ballast", inside), O_WRONLY | O_CREAT, 0600));

	for (unsigned int round = 1; round <= rounds; round++) {
		static const char block[BLOCK];

		while (pwrite(filler_fd, block, sizeof(block), lseek(filler_fd, 0, SEEK_END)) > 0)
			continue;
		workload_step(work);
		wait_until(count_occurrences(get_stderr(probed), "stdout: cannot write") == round &&
			   count_occurrences(get_stderr(probed), "csv: cannot write") == round);
		MUST(ftruncate(filler_fd, 0));
		wait_until(count_occurrences(get_stderr(probed), "writing again") == 2UL * round);
	}
	assert_true(scrape_total(port, "probed_sink_errors_total") >= 2UL * rounds);
	daemon_stop(probed);
	assert_int_equal(sum_csv_calls(read_file(csv)), 100 * rounds);
	assert_int_equal(get_total(run_command("cat", json), "syscall_calls"), 100 * rounds);
}

static void close_input_and_output(void *unused)
{
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
}

ROOT_TEST(test_closed_stdout_does_not_affect_other_sinks)
{
	const int port = find_free_port();
	struct process *const work = caller_start(1000);
	struct process *const probed = launch_sanitized_daemon(
		(struct launch){ .prepare = close_input_and_output },
		write_config_file("interval = '20ms'; probes = { " BY_NAME "};\n"
				  "sinks = { " JSON_SINK PROMETHEUS "};",
				  work->pid, port));

	workload_step(work);
	daemon_send_sighup(probed);
	workload_step(work);
	wait_until(scrape_total(port, "probed_syscall_calls_total") == 2000);
	wait_until(scrape_total(port, "probed_sink_errors_total") > 1);
	daemon_stop(probed);
	assert_int_equal(count_occurrences(get_stderr(probed), "stdout: cannot write"), 1);
}

static void log_to_full_pipe(void *unused)
{
	static const char block[BLOCK];
	int pipe_fds[2];

	MUST(pipe(pipe_fds));
	MUST(fcntl(pipe_fds[1], F_SETPIPE_SZ, sizeof(block)));
	MUST(write(pipe_fds[1], block, sizeof(block)));
	MUST(dup2(pipe_fds[1], STDERR_FILENO));
}

/* Some signals arrive while the daemon waits for the log pipe to become writable. */
ROOT_TEST(test_full_log_pipe_does_not_block_daemon)
{
	struct process *const probed =
		daemon_launch((struct launch){ .prepare = log_to_full_pipe },
			      write_config_file(WITH_PROBES("softirq = { };")));

	wait_until(kill(probed->pid, SIGHUP) == 0 && get_total(probed, "reloads") > 1);
	discard_datagrams(probed->channel);
	daemon_stop(probed);
}

/* A reload takes far longer than the interval between two signals. */
ROOT_TEST(test_sighup_burst_is_coalesced)
{
	struct process *const probed = daemon_start(WITH_PROBES("softirq = { };"));

	for (int i = 0; i < 400; i++) {
		MUST(kill(probed->pid, SIGHUP));
		discard_datagrams(probed->channel);
		sleep_for_ns(50 * US);
	}
	wait_until(get_total(probed, "reloads"));
	discard_datagrams(probed->channel);
	daemon_stop(probed);
	assert_in_range(get_total(probed, "reloads"), 1, 200);
}

static rlim_t limit_descriptors(const struct process *probed, rlim_t count)
{
	struct rlimit old;

	MUST(prlimit(probed->pid, RLIMIT_NOFILE, NULL, &old));
	MUST(prlimit(probed->pid, RLIMIT_NOFILE, &(struct rlimit){ count, old.rlim_max }, NULL));
	return old.rlim_cur;
}

static const char *build_config_with_timer(pid_t pid, int port, bool timer)
{
	return format_text("interval = '50ms'; sinks = { " JSON_SINK PROMETHEUS "};\n"
			   "probes = { " COUNTER("") TIMER("optional = true; enabled = %3$s;") "};",
			   pid, port, timer ? "true" : "false");
}

/* Raises the descriptor limit before each reload, until a reload succeeds. */
ROOT_TEST(test_descriptor_exhaustion_keeps_previous_config_running)
{
	const int port = find_free_port();
	struct steady_load *const load = steady_load_start();
	struct process *const probed =
		start_sanitized_daemon("%s", build_config_with_timer(load->work->pid, port, false));
	rlim_t limit = get_footprint(probed).descriptors;
	const rlim_t original_limit = limit_descriptors(probed, 3);
	const json_t *sizes, *memory;
	uint64_t calls;
	size_t i;

	workload_release(load->work);
	open_connection(port);
	daemon_reload(probed, "%s", build_config_with_timer(load->work->pid, port, true));
	assert_contains(get_stderr(probed), strerror(EMFILE));
	wait_until(get_total(probed, "probe_cpu source=probed"));
	while (!strstr(get_stderr(probed), "reloaded")) {
		limit_descriptors(probed,
				  limit += get_test_size(0, 1) ? 1 : 1 + get_random_below(8));
		daemon_send_sighup(probed);
	}
	limit_descriptors(probed, original_limit);
	wait_until(get_total(probed, "syscall_latency") > 0);
	calls = steady_load_stop(load);
	wait_until(scrape_total(port, "probed_syscall_calls_total") == calls);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), calls);
	assert_lacks(get_stderr(probed), "rebuild");
	sizes = get_records(probed, "memory");
	json_array_foreach(sizes, i, memory)
		assert_true(record_get_number(memory, "value") > 0);
}

static __attribute__((noinline)) void sleep_until_stopped(void *context)
{
	struct steady_load *const load = context;

	for (; !load->stop; load->calls++)
		sleep_for_ns(5 * MS);
}

static size_t count_complete_stacks(struct process *probed)
{
	const json_t *const stacks = get_records(probed, "syscall_latency type=event"), *event;
	size_t complete_count = 0, i;

	json_array_foreach(stacks, i, event)
		complete_count += !fnmatch("_start;*;sleep_until_stopped;*", fold_frames(event), 0);
	return complete_count;
}

ROOT_TEST(test_stacks_are_accounted_for_when_helper_is_killed)
{
	struct steady_load *const load = allocate_shared(sizeof(*load));
	struct process *const work = load->work = workload_start(sleep_until_stopped, load);
	struct process *const probed = start_sanitized_daemon(
		WITH_PROBES("syscall-latency = { pid = %d; syscalls = 'clock_nanosleep';\n"
			    "slower_than = '1ms'; stacks = true; max_events = 1000; };"),
		work->pid);
	pid_t killed = 0, helper;
	size_t complete_count;

	workload_release(work);
	for (unsigned int round = 0; round < get_test_size(5, 50); round++) {
		wait_until((helper = find_symbol_helper(probed)) && helper != killed);
		MUST(kill(killed = helper, SIGKILL));
	}
	wait_until((helper = find_symbol_helper(probed)) && helper != killed);
	complete_count = count_complete_stacks(probed);
	wait_until(count_complete_stacks(probed) > complete_count);
	steady_load_stop(load);
	wait_until(count_events(probed, "syscall_latency") == load->calls);
	daemon_stop(probed);
	complete_count = count_complete_stacks(probed);
	printf("%lu stacks, %zu of them complete\n", load->calls, complete_count);
	assert_int_equal(complete_count + get_total(probed, "lost"), load->calls);
}

ROOT_TEST(test_counts_are_exact_after_sigstop_and_sigcont)
{
	const uint64_t pause = get_test_size(300, 60000) * MS;
	struct steady_load *const load = steady_load_start();
	struct process *const probed =
		start_sanitized_daemon(WITH_PROBES(TIMER("slower_than = '1ns';") "%2$s"),
				       load->work->pid, format_other_probes(load->work->pid));
	const json_t *intervals, *record;
	uint64_t calls, longest = 0;
	size_t i;

	workload_release(load->work);
	MUST(kill(probed->pid, SIGSTOP));
	wait_until(strstr(read_file(format_text("/proc/%d/stat", probed->pid)), ") T "));
	sleep_for_ns(pause);
	MUST(kill(probed->pid, SIGCONT));
	calls = steady_load_stop(load);
	wait_until(count_accounted_events(probed) >= calls);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency"), calls);
	assert_int_equal(count_accounted_events(probed), calls);
	intervals = get_records(probed, "syscall_latency");
	json_array_foreach(intervals, i, record)
		longest = MAX(longest, record_get_number(record, "interval_ns"));
	assert_true(longest >= pause);
}

/* Kills the daemon at a random point during a reload. */
ROOT_TEST(test_sigkill_leaves_no_bpf_objects_or_helper)
{
	struct process *const work = caller_start(100);
	const int port = find_free_port();
	const char *const config =
		format_text("interval = '50ms'; control_socket = 'control';\n"
			    "sinks = { " JSON_SINK PROMETHEUS "}; probes = { " COUNTER("") "%3$s",
			    work->pid, port, format_other_probes(work->pid));
	struct process *probed;

	for (unsigned int round = 0; round < get_test_size(1, 30); round++) {
		struct bpf_object_set *const held = allocate_zeroed(sizeof(*held));
		struct pollfd helper = { .events = POLLIN };
		pid_t pid;

		probed = daemon_start("%s };", config);
		workload_step(work);
		wait_until(get_total(probed, "syscall_calls") == 100 &&
			   (pid = find_symbol_helper(probed)));
		helper.fd = defer_close((int)syscall(SYS_pidfd_open, pid, 0));
		copy_file(write_config_file("%s syscall-latency = { pid = %d; }; };", config,
					    work->pid),
			  probed->config);
		MUST(kill(probed->pid, SIGHUP));
		sleep_for_ns(get_random_below(100) * MS);
		object_set_add_process(held, probed);
		process_kill(probed, SIGKILL);
		assert_true(held->count > 0);
		wait_until(object_set_count_alive(held) == 0);
		wait_until(poll(&helper, 1, 0) == 1);
	}
	probed = daemon_start("%s };", config);
	workload_step(work);
	wait_until(scrape_total(port, "probed_syscall_calls_total") == 100);
	assert_int_equal(run_command(PROBED, "reload", "-c", probed->config)->status, 0);
	daemon_stop(probed);
}
