// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the daemon's behaviour while a reload is in progress. */
#include "../core/stacks/support.h"
#include "stress.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define CONTROL_SOCKET "control_socket = 'control';"
#define EVENT_SOURCE TIMER("slower_than = '1ns'; max_events = 2000;")
#define SIGNAL_PROBE(options) \
	"signal-latency = { pid = %1$d; optional = true; handlers = true; " options " };"

static bool receive_notice(const struct process *probed, const char *prefix, size_t *ping_count)
{
	for (char notice[64]; recv(probed->channel, notice, sizeof(notice), 0) > 0;) {
		if (!strncmp(notice, prefix, strlen(prefix)))
			return true;
		*ping_count += !strncmp(notice, "WATCHDOG=1", strlen("WATCHDOG=1"));
	}
	return false;
}

static void begin_reload(const struct process *probed, const char *config_path)
{
	size_t ping_count = 0;

	copy_file(config_path, probed->config);
	MUST(kill(probed->pid, SIGHUP));
	wait_until(receive_notice(probed, "RELOADING=1", &ping_count));
}

/* Returns the number of watchdog pings. Each ping restarts the timeout. */
static size_t wait_for_reload(const struct process *probed)
{
	size_t ping_count = 0;
	bool is_ready = false;

	while (!is_ready) {
		const size_t previous_count = ping_count;

		wait_until((is_ready = receive_notice(probed, "READY=1", &ping_count)) ||
			   ping_count > previous_count);
	}
	return ping_count;
}

static const char *write_config_with_instances(pid_t pid, unsigned int instance_count)
{
	const char *instances = "";

	for (unsigned int i = 0; i < instance_count; i++)
		instances = format_text("%s added%u = { plugin = 'softirq'; };", instances, i);
	return write_config_file(CONTROL_SOCKET WITH_PROBES(EVENT_SOURCE "%2$s"), pid, instances);
}

static void call_each_millisecond(void *context)
{
	struct steady_load *const load = context;

	for (; !load->stop; load->calls++) {
		call_getppid(1);
		sleep_for_ns(MS);
	}
}

static void enable_watchdog(void *unused)
{
	setenv("WATCHDOG_USEC", "100000", 1);
}

ROOT_TEST(test_unchanged_probe_loses_no_event_while_instances_are_added)
{
	struct steady_load *const load = allocate_shared(sizeof(*load));
	struct process *const work = load->work = workload_start(call_each_millisecond, load);
	struct process *const probed = daemon_launch((struct launch){ .prepare = enable_watchdog },
						     write_config_with_instances(work->pid, 0));
	uint64_t call_count;

	workload_release(work);
	begin_reload(probed, write_config_with_instances(work->pid, get_test_size(30, 100)));
	assert_true(wait_for_reload(probed) > 0);
	call_count = steady_load_stop(load);
	discard_datagrams(probed->channel);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "reloads result=ok"), 1);
	assert_int_equal(get_total(probed, "lost source=timer reason=ring_full"), 0);
	assert_in_range(count_events(probed, "syscall_latency"),
			call_count - get_total(probed, "lost source=timer reason=recursion"),
			call_count);
}

ROOT_TEST(test_sighup_during_a_reload_applies_the_newest_config)
{
	struct process *const work = caller_start(100);
	struct process *const probed = daemon_start(WITH_PROBES(""));

	begin_reload(probed, write_config_with_instances(work->pid, 5));
	MUST(rename(write_config_file(WITH_PROBES(COUNTER("")), work->pid), probed->config));
	MUST(kill(probed->pid, SIGHUP));
	wait_until(get_total(probed, "reloads result=ok") == 2);
	workload_step(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), 100);
}

static void use_symbol_helper(void *path)
{
	setenv("PROBED_SYMBOL_HELPER", path, 1);
}

/* The helper never replies, so the look-up of the handler lasts until its timeout. */
ROOT_TEST(test_handler_lookup_blocks_neither_status_nor_events_nor_sigterm)
{
	const char *const helper = get_temp_path("probed-symbols");
	struct process *const work = caller_start(10);
	struct process *probed;

	copy_file(get_build_path("tests/stress/silent_helper"), helper);
	MUST(chmod(helper, 0755));
	probed = daemon_launch(
		(struct launch){ .prepare = use_symbol_helper, .context = (void *)helper },
		write_config_with_instances(work->pid, 0));
	begin_reload(probed, write_config_file(CONTROL_SOCKET WITH_PROBES(EVENT_SOURCE SIGNAL_PROBE(
						       "handler = '%2$s:main';")),
					       work->pid, PROBED));
	wait_until(find_symbol_helper(probed));
	workload_step(work);
	wait_until(count_events(probed, "syscall_latency") == 10);
	assert_contains(get_stdout(run_command(PROBED, "status", "-c", probed->config)),
			"0 ok, 0 refused");
	daemon_stop(probed);
	assert_contains(get_stderr(probed), "reload cancelled");
	assert_int_equal(get_total(probed, "syscall_latency"), 10);
}

static void replace_kallsyms(void *path)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount(path, "/proc/kallsyms", NULL, MS_BIND, NULL));
}

/* /proc/kallsyms is a FIFO, so reading it lasts until the test closes the writing end. */
ROOT_TEST(test_first_read_of_kallsyms_does_not_block_status)
{
	const char *const fifo = get_temp_path("kallsyms");
	struct process *const work = caller_start(1);
	struct process *probed;
	const char *status;
	int writer;

	MUST(mkfifo(fifo, 0600));
	probed = daemon_launch(
		(struct launch){ .prepare = replace_kallsyms, .context = (void *)fifo },
		write_config_file(CONTROL_SOCKET WITH_PROBES("")));
	begin_reload(probed,
		     write_config_file(CONTROL_SOCKET WITH_PROBES("profile = { pid = %d; };"),
				       work->pid));
	wait_until((writer = open(fifo, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0);
	status = get_stdout(run_command(PROBED, "status", "-c", probed->config));
	close(writer);
	assert_contains(status, "0 ok, 0 refused");
	wait_until(get_total(probed, "reloads result=ok") == 1);
	daemon_stop(probed);
}

ROOT_TEST(test_optional_does_not_ignore_mistyped_handler)
{
	struct process *const work = caller_start(1);
	struct process *const probed =
		daemon_start(CONTROL_SOCKET WITH_PROBES(SIGNAL_PROBE("")), work->pid);

	daemon_reload(probed, CONTROL_SOCKET WITH_PROBES(SIGNAL_PROBE("handler = '%2$s:absent';")),
		      work->pid, PROBED);
	assert_contains(get_stderr(probed), "no such function");
	assert_contains(get_stderr(probed), "reload refused");
	assert_contains(get_stdout(run_command(PROBED, "status", "-c", probed->config)),
			"signal-latency  running");
}
