// SPDX-License-Identifier: BSD-2-Clause
/* Tests of plugins that crash, exit, hang or look up nonexistent BPF objects. */
#include "stress.h"

#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

struct fault {
	const char *kind, *hook;
};

static const struct fault faults[] = {
	{ "probe", "check" }, { "probe", "open" },  { "probe", "start" }, { "probe", "collect" },
	{ "probe", "watch" }, { "probe", "close" }, { "sink", "open" },	  { "sink", "write" },
	{ "sink", "watch" },  { "sink", "finish" }, { "sink", "close" },
};

static const char *write_fault_config(struct fault fault, const char *action)
{
	return write_config_file(
		"interval = '10ms'; plugin_path = '%1$s';\n"
		"%2$ss = { culprit = { plugin = 'faulty_%2$s'; hook = '%3$s'; action = '%4$s'; }; };",
		get_build_path("tests/stress"), fault.kind, fault.hook, action);
}

static void disable_core_dumps(void *unused)
{
	MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
}

/* The close and finish hooks run only when the daemon stops. */
static struct process *start_with_fault(struct fault fault, const char *action)
{
	const bool must_stop = !strcmp(fault.hook, "close") || !strcmp(fault.hook, "finish");

	return process_launch(
		(struct launch){ .argv = ARGV(PROBED, "-c", write_fault_config(fault, action), "-d",
					      must_stop ? "10ms" : "1h"),
				 .prepare = disable_core_dumps });
}

static void assert_fatal(struct fault fault, const char *action, const char *failure, int status)
{
	struct process *const probed = process_wait(start_with_fault(fault, action));

	assert_contains(get_stderr(probed),
			format_text("culprit: plugin faulty_%s %s in its %s hook\n", fault.kind,
				    failure, fault.hook));
	assert_int_equal(probed->status, status);
}

TEST(test_crash_in_any_hook_names_the_plugin)
{
	for (size_t i = 0; i < COUNT_OF(faults); i++) {
		assert_fatal(faults[i], "crash", "crashed with SIGSEGV", 128 + SIGSEGV);
		assert_fatal(faults[i], "abort", "crashed with SIGABRT", 128 + SIGABRT);
	}
}

TEST(test_stack_overflow_names_the_plugin)
{
	assert_fatal((struct fault){ "probe", "collect" }, "overflow", "crashed with SIGSEGV",
		     128 + SIGSEGV);
	assert_fatal((struct fault){ "sink", "write" }, "overflow", "crashed with SIGSEGV",
		     128 + SIGSEGV);
}

TEST(test_exit_in_any_hook_names_the_plugin_and_fails)
{
	for (size_t i = 0; i < COUNT_OF(faults); i++)
		assert_fatal(faults[i], "exit", "called exit(0)", 1);
}

TEST(test_fault_on_a_plugins_own_thread_names_the_plugin)
{
	const struct fault fault = { "probe", "thread" };
	struct process *const crashed = process_wait(start_with_fault(fault, "crash"));
	struct process *const exited = process_wait(start_with_fault(fault, "exit"));

	assert_contains(get_stderr(crashed), "plugin faulty_probe.so crashed with SIGSEGV");
	assert_int_equal(crashed->status, 128 + SIGSEGV);
	assert_contains(get_stderr(exited), "plugin faulty_probe.so called exit(0)");
	assert_int_equal(exited->status, 1);
}

TEST(test_hang_in_any_hook_names_the_plugin_on_sigterm)
{
	struct process *const command =
		start_command(PROBED, "run", "faulty_probe,faulty_sink", "-o",
			      format_text("plugin_path=%s", get_build_path("tests/stress")), "-o",
			      "action=hang", "-o", "faulty_sink.hook=watch");
	struct process *daemons[COUNT_OF(faults)];

	wait_until(strstr(get_stderr(command), "injecting the fault"));
	MUST(kill(command->pid, SIGTERM));
	for (size_t i = 0; i < COUNT_OF(faults); i++)
		daemons[i] = start_with_fault(faults[i], "hang");
	for (size_t i = 0; i < COUNT_OF(faults); i++) {
		wait_until(strstr(get_stderr(daemons[i]), "injecting the fault"));
		MUST(kill(daemons[i]->pid, SIGTERM));
	}
	for (size_t i = 0; i < COUNT_OF(faults); i++) {
		assert_int_equal(process_wait(daemons[i])->status, 1);
		assert_contains(get_stderr(daemons[i]),
				format_text("plugin faulty_%s hangs", faults[i].kind));
	}
	assert_int_equal(process_wait(command)->status, 1);
	assert_contains(get_stderr(command), "plugin faulty_sink hangs");
}

TEST(test_stuck_sink_shows_in_status_log_and_sink_errors)
{
	struct process *const probed =
		daemon_start("interval = '50ms'; control_socket = 'control'; plugin_path = '%s';"
			     "sinks = { hanging = { }; " JSON_SINK " };",
			     get_build_path("tests/stress"));
	const char *status;

	wait_until(get_total(probed, "sink_errors sink=hanging") > 0);
	status = get_stdout(run_command(PROBED, "status", "-c", probed->config));
	assert_contains(status, "hanging  hanging  stuck");
	assert_contains(status, "hanging: is stuck: the write hook");
	assert_int_equal(count_occurrences(get_stderr(probed), "hanging: is stuck: the write hook"),
			 1);
	assert_int_equal(get_total(probed, "sink_errors sink=stdout"), 0);
	/* The sink's write returns when interrupted, like a write that blocks on a server. */
	daemon_stop(probed);
}

static void stop_during_name_resolution(void *unused)
{
	const struct sockaddr_in address = make_loopback_address(53);
	struct ifreq interface = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	struct pollfd name_server = { .events = POLLIN };
	struct process *probed;

	MUST(unshare(CLONE_NEWNET | CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	write_file(get_temp_path("resolv.conf"), "nameserver 127.0.0.1\noptions timeout:30\n");
	MUST(mount(get_temp_path("resolv.conf"), "/etc/resolv.conf", NULL, MS_BIND, NULL));
	name_server.fd = defer_close(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	MUST(ioctl(name_server.fd, SIOCSIFFLAGS, &interface));
	MUST(bind(name_server.fd, (const struct sockaddr *)&address, sizeof(address)));

	probed = daemon_start("interval = '10ms'; probes = { softirq = { }; };"
			      "sinks = { statsd = { address = 'statsd.test:8125'; }; };");
	wait_until(poll(&name_server, 1, 0) == 1);
	daemon_stop(probed);
	assert_lacks(get_stderr(probed), "hangs");
}

/* No signal interrupts getaddrinfo(), so the sink's write hook does not return. */
ROOT_TEST(test_sink_waiting_for_a_dead_name_server_exits_with_0)
{
	workload_finish(workload_start(stop_during_name_resolution, NULL));
}

static void assert_start_fails(const char *probes, const char *message)
{
	struct process *const probed =
		run_command(PROBED, "-d", "1ms", "-c",
			    write_config_file("plugin_path = '%s'; probes = { %s };",
					      get_build_path("tests/stress"), probes));

	assert_contains(get_stderr(probed), message);
	assert_int_equal(probed->status, 1);
}

TEST(test_unknown_program_or_map_name_fails_the_instance)
{
	assert_start_fails("misspelled = { };", "has no program \"absent\"");
	assert_start_fails("misspelled = { map = true; optional = true; };",
			   "has no map \"absent\"");
}

TEST(test_optional_does_not_ignore_failing_hook)
{
	assert_start_fails("failing = { hook = 'open'; optional = true; };", "injected failure");
	assert_start_fails("failing = { hook = 'start'; optional = true; };", "injected failure");
}

/*
 * Runs a copy of the runq plugin in which `substitution` has renamed a kernel tracepoint or field.
 */
static void assert_unsupported(const char *substitution)
{
	const char *const copy = get_temp_path("runq.so");
	struct process *probed;

	copy_file(get_build_path("plugins/runq.so"), copy);
	MUST(chmod(copy, 0644));
	assert_int_equal(run_command("sed", "-i", substitution, copy)->status, 0);
	probed = daemon_start(
		"plugin_path = '%s'; probes = { runq = { optional = true; by = 'comm'; }; };",
		get_temp_path("."));
	daemon_stop(probed);
	assert_contains(get_stderr(probed), "runq: optional probe skipped");
}

ROOT_TEST(test_optional_ignores_missing_tracepoint_or_field)
{
	assert_unsupported("s/sched_switch/sched_absent/g");
	assert_unsupported("s/group_leader/group_absent/g");
}
