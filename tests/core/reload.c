// SPDX-License-Identifier: BSD-2-Clause
/* Tests of start-up, reload and shutdown. */
#include "../harness/footprint.h"

#include <pthread.h>

#define COUNTER(options) \
	"calls = { plugin = 'syscall-count'; pid = %1$d; syscalls = 'getppid'; " options " };\n"
#define TIMER(options) \
	"calls = { plugin = 'syscall-latency'; pid = %1$d; syscalls = 'getppid'; " options " };\n"
#define SLEEP_TIMER \
	"syscall-latency = { pid = %d; syscalls = 'clock_nanosleep'; max_series = %d; };"
#define HOURLY(probes) "interval = '1h'; sinks = { " JSON_SINK " }; probes = { " probes " };"

/* The count must be exact, except for program skips that are reported as lost. */
static void assert_counted(struct process *probed, uint64_t calls)
{
	const uint64_t skipped = get_total(probed, "lost source=calls reason=recursion");

	assert_in_range(calls - get_total(probed, "syscall_calls"), 0, skipped);
}

static void reload_valid_and_invalid_configs(struct process *probed, pid_t pid,
					     struct bpf_object_set *transient)
{
	const char *marker = get_build_path("tests/core/plugins");

	daemon_reload(probed, WITH_PROBES(COUNTER("") "runq = { }; softirq = { };"), pid);
	object_set_add_process(transient, probed);
	daemon_reload(probed, "probes = { runq = ");
	daemon_reload(probed, WITH_PROBES(COUNTER("") "block = { }; runq = { enabled = false; };"),
		      pid);
	object_set_add_process(transient, probed);
	daemon_reload(probed, WITH_PROBES("runq = { no_such_option = 1; };"));
	/* This config is valid but fails late, when the new probe may already be attached. */
	daemon_reload(probed,
		      "plugin_path = '%s'; probes = { runq = { }; };\n"
		      "sinks = { marker = { fault = 'open'; }; };",
		      marker);
	daemon_reload(probed, WITH_PROBES(COUNTER("")), pid);
}

ROOT_TEST(test_unchanged_probe_is_exact_and_nothing_leaks_across_reloads)
{
	const unsigned int rounds = scale_timeout(1) > 1 ? 1 : 4;
	struct steady_load *load = steady_load_start();
	struct process *work = load->work;
	struct process *probed = daemon_start(WITH_PROBES(COUNTER("")), work->pid);
	struct bpf_object_set *own = allocate_zeroed(sizeof(*own)),
			      *transient = allocate_zeroed(sizeof(*transient));
	const struct footprint before = get_footprint(probed);
	uint64_t calls;

	object_set_add_process(own, probed);
	workload_release(work);
	for (unsigned int i = 0; i < rounds; i++)
		reload_valid_and_invalid_configs(probed, work->pid, transient);
	calls = steady_load_stop(load);

	wait_until(is_footprint_within(probed, before));
	/* `transient` includes the counter's own objects, which were never replaced. */
	assert_true(own->count > 0 && object_set_count_alive(own) == own->count);
	assert_true(transient->count > 2 * rounds * own->count);
	wait_until(object_set_count_alive(transient) == own->count);

	daemon_stop(probed);
	wait_until(object_set_count_alive(own) == 0);
	assert_counted(probed, calls);
	assert_int_equal(get_total(probed, "reloads probe=probed result=ok"), 3 * rounds);
	assert_int_equal(get_total(probed, "reloads probe=probed result=refused"), 3 * rounds);
	assert_true(get_total(probed, "runq_wait") > 0);
}

ROOT_TEST(test_edited_counter_counts_each_call_once)
{
	struct steady_load *load = steady_load_start();
	struct process *work = load->work;
	struct process *probed = daemon_start(WITH_PROBES(COUNTER("")), work->pid);
	uint64_t calls;

	workload_release(work);
	for (int i = 0; i < 6; i++)
		daemon_reload(probed, WITH_PROBES(COUNTER("max_series = %2$d;")), work->pid,
			      100 + i);
	calls = steady_load_stop(load);
	daemon_stop(probed);
	assert_counted(probed, calls);
}

ROOT_TEST(test_edited_timer_accounts_for_every_call)
{
	struct steady_load *load = steady_load_start();
	struct process *work = load->work;
	struct process *probed = daemon_start(WITH_PROBES(TIMER("")), work->pid);
	uint64_t calls;

	workload_release(work);
	for (int i = 0; i < 4; i++)
		daemon_reload(probed, WITH_PROBES(TIMER("max_series = %2$d;")), work->pid, 100 + i);
	calls = steady_load_stop(load);
	daemon_stop(probed);
	assert_in_range(get_total(probed, "lost"), 0, 4 + get_skip_loss_limit(probed));
	assert_in_range(get_total(probed, "syscall_latency"), calls - get_total(probed, "lost"),
			calls);
}

static void *sleep_until_stopped(void *context)
{
	struct steady_load *load = context;

	while (!load->stop)
		sleep_for_ns(40 * MS +
			     __atomic_fetch_add(&load->calls, 1, __ATOMIC_RELAXED) % 64 * MS);
	return NULL;
}

static void sleep_in_threads(void *load)
{
	pthread_t threads[64];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, sleep_until_stopped, load), 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
}

/*
 * The new programs miss the entry of these calls. Some calls end during the switch, and some after
 * it.
 */
ROOT_TEST(test_calls_spanning_reload_are_timed_or_counted_as_lost)
{
	struct steady_load *load = allocate_shared(sizeof(*load));
	struct process *work = load->work = workload_start(sleep_in_threads, load);
	struct process *probed = daemon_start(WITH_PROBES(SLEEP_TIMER), work->pid, 100);
	uint64_t calls;

	workload_release(work);
	for (int i = 1; i <= 3; i++)
		daemon_reload(probed, WITH_PROBES(SLEEP_TIMER), work->pid, 100 + i);
	calls = steady_load_stop(load);
	daemon_stop(probed);
	assert_in_range(get_total(probed, "syscall_latency"),
			calls - get_total(probed, "lost reason=reload") -
				get_skip_loss_limit(probed),
			calls);
}

ROOT_TEST(test_edited_option_takes_effect_at_reload)
{
	struct process *first = caller_start(1), *second = caller_start(100);
	struct process *probed = daemon_start(WITH_PROBES(COUNTER("")), first->pid);

	workload_step(first);
	workload_step(second);
	daemon_reload(probed, WITH_PROBES(COUNTER("")), second->pid);
	workload_step(first);
	workload_step(second);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), 101);
}

ROOT_TEST(test_removed_probe_reports_final_interval)
{
	struct process *work = caller_start(100);
	struct process *probed = daemon_start(HOURLY(COUNTER("")), work->pid);

	workload_step(work);
	daemon_reload(probed, HOURLY("softirq = { };"));
	workload_step(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), 100);
}

ROOT_TEST(test_new_interval_takes_effect_at_reload)
{
	struct process *work = caller_start(100);
	struct process *probed = daemon_start(HOURLY(COUNTER("")), work->pid);

	daemon_reload(probed, WITH_PROBES(COUNTER("")), work->pid);
	workload_step(work);
	wait_until(get_total(probed, "syscall_calls") == 100);
}

ROOT_TEST(test_rejected_reload_logs_cause)
{
	struct process *probed = daemon_start(WITH_PROBES("softirq = { };"));

	daemon_reload(probed, "\n\nintervall = '1s';");
	assert_contains(get_stderr(probed), format_text("probed: %s:3: ", probed->config));
	MUST(unlink(probed->config));
	daemon_send_sighup(probed);
	assert_contains(get_stderr(probed), strerror(ENOENT));
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "reloads result=refused"), 2);
}

ROOT_TEST(test_instances_of_one_plugin_count_independently)
{
	struct process *first = caller_start(10), *second = caller_start(200);
	struct process *probed =
		daemon_start(WITH_PROBES("one = { plugin = 'syscall-latency'; pid = %d; };\n"
					 "two = { plugin = 'syscall-latency'; pid = %d; };"),
			     first->pid, second->pid);

	workload_step(first);
	workload_step(second);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_latency probe=one syscall=getppid"), 10);
	assert_int_equal(get_total(probed, "syscall_latency probe=two syscall=getppid"), 200);
}

ROOT_TEST(test_sigint_flushes_final_interval)
{
	struct process *work = caller_start(100);
	struct process *probed = daemon_start(HOURLY(COUNTER("")), work->pid);

	workload_step(work);
	assert_int_equal(process_kill(probed, SIGINT)->status, 0);
	assert_int_equal(get_total(probed, "syscall_calls"), 100);
}

ROOT_TEST(test_sigkill_detaches_all_programs)
{
	struct process *probed = daemon_start(WITH_PROBES("runq = { };"));
	struct bpf_object_set *objects = allocate_zeroed(sizeof(*objects));

	object_set_add_process(objects, probed);
	assert_true(object_set_count_alive(objects) > 0);
	process_kill(probed, SIGKILL);
	wait_until(object_set_count_alive(objects) == 0);
}
