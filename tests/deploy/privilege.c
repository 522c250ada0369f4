// SPDX-License-Identifier: BSD-2-Clause
/* Tests of which capabilities the daemon retains, and of its behaviour with a reduced set. */
#include "../core/stacks/support.h"

#include <glob.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define CAP(name) (1ULL << CAP_##name)
#define METRICS_CAPABILITIES (CAP(BPF) | CAP(PERFMON))
#define ALL_CAPABILITIES                                                                     \
	(METRICS_CAPABILITIES | CAP(SYS_ADMIN) | CAP(SYS_PTRACE) | CAP(CHECKPOINT_RESTORE) | \
	 CAP(SYSLOG) | CAP(DAC_READ_SEARCH) | CAP(IPC_LOCK))
#define UNIT_CAPABILITIES (ALL_CAPABILITIES & ~(CAP(CHECKPOINT_RESTORE) | CAP(IPC_LOCK)))
#define ROOT_FILES (CAP(DAC_OVERRIDE) | CAP(DAC_READ_SEARCH))
#define HANDLERS WITH_PROBES("signal-latency = { pid = %d; handlers = true; };")
#define CALLS 1000

/* A `prepare` hook that emulates systemd's User= and AmbientCapabilities=. */
static void become_nobody_with_capabilities(void *context)
{
	const uint64_t set = *(const uint64_t *)context;
	const uint32_t low = (uint32_t)set, high = set >> 32;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[] = { { low, low, low }, { high, high, high } };

	setenv("PROBED_PLUGIN_DIR",
	       format_text("%s:%s", get_temp_path("plugins"), get_temp_path("sinks")), 1);
	setenv("PROBED_SYMBOL_HELPER", get_temp_path("probed-symbols"), 1);
	MUST(prctl(PR_SET_KEEPCAPS, 1));
	drop_privilege(NULL);
	MUST(syscall(SYS_capset, &header, sets));
	for (int number = 0; number <= CAP_LAST_CAP; number++)
		if (set >> number & 1)
			MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0));
}

/* Copies the binaries, because the user nobody may be unable to read the build tree. */
static const char *install_copy(void)
{
	const char *script = "cd \"$0\" && mkdir -p \"$1/plugins\" \"$1/sinks\" \"$1/var\" &&"
			     "cp probed probed-symbols \"$1\" &&"
			     "cp plugins/*.so \"$1/plugins\" && cp sinks/*.so \"$1/sinks\" &&"
			     "chmod -R a+rX \"$1\" && chmod a+w \"$1/var\"";

	assert_int_equal(
		run_command("sh", "-c", script, get_build_path("."), get_temp_path("."))->status,
		0);
	return get_temp_path("probed");
}

static struct launch make_nobody_launch(uint64_t capabilities, const char *const *argv)
{
	uint64_t *set = allocate_zeroed(sizeof(*set));

	*set = capabilities;
	return (struct launch){ .argv = argv,
				.prepare = become_nobody_with_capabilities,
				.context = set };
}

static uint64_t read_capabilities(const char *task, const char *set)
{
	return strtoull(strstr(read_file(format_text("%s/status", task)), set) + strlen(set), NULL,
			16);
}

static void assert_idle_capabilities(const struct process *probed, uint64_t permitted,
				     uint64_t effective)
{
	const char *main_thread = format_text("/proc/%d/task/%d", probed->pid, probed->pid);
	glob_t threads;

	assert_int_equal(read_capabilities(main_thread, "CapPrm:"), permitted);
	assert_int_equal(read_capabilities(main_thread, "CapAmb:"), 0);
	wait_until(read_capabilities(main_thread, "CapEff:") == effective);
	assert_int_equal(glob(format_text("/proc/%d/task/*", probed->pid), 0, NULL, &threads), 0);
	assert_true(threads.gl_pathc > 1);
	for (size_t i = 0; i < threads.gl_pathc; i++)
		if (strcmp(threads.gl_pathv[i], main_thread) != 0)
			wait_until(read_capabilities(threads.gl_pathv[i], "CapPrm:") == effective);
	globfree(&threads);
}

ROOT_TEST(test_root_retains_only_required_capabilities)
{
	const uint64_t required =
		ALL_CAPABILITIES | CAP(NET_BIND_SERVICE) | CAP(DAC_OVERRIDE) | CAP(KILL);

	assert_idle_capabilities(daemon_start(WITH_PROBES("softirq = { };")),
				 read_capabilities("/proc/self", "CapPrm:") & required, ROOT_FILES);
}

ROOT_TEST(test_optional_does_not_ignore_missing_capability)
{
	const char *const program = install_copy();
	struct process *probed =
		daemon_launch(make_nobody_launch(METRICS_CAPABILITIES, ARGV(program)),
			      write_config_file(WITH_PROBES("")));

	daemon_reload(probed,
		      WITH_PROBES("signal-latency = { pid = %d; optional = true; handlers = true;"
				  "handler = '%s:main'; };"),
		      probed->pid, program);
	assert_contains(get_stderr(probed), "need CAP_SYS_ADMIN");
	assert_contains(get_stderr(probed), "reload refused");
}

ROOT_TEST(test_cap_bpf_and_cap_perfmon_suffice_for_metrics)
{
	struct process *work = caller_start(CALLS);
	static const char config[] = "control_socket = 'var/control';" WITH_PROBES(
		"syscall-count = { pid = %1$d; }; syscall-latency = { pid = %1$d; by = 'cgroup'; };"
		"runq = { pid = %1$d; blame = true; }; softirq = { wait = true; }; block = { };"
		"signal-latency = { pid = %1$d; };");
	struct process *probed = daemon_launch(
		make_nobody_launch(METRICS_CAPABILITIES | CAP(NET_ADMIN), ARGV(install_copy())),
		write_config_file(WITH_PROBES("")));

	assert_idle_capabilities(probed, METRICS_CAPABILITIES, 0);
	daemon_reload(probed, config, work->pid);
	assert_lacks(get_stderr(probed), "refused");
	assert_idle_capabilities(probed, METRICS_CAPABILITIES, 0);
	workload_step(work);
	assert_contains(get_stdout(run_command(PROBED, "status", "-c", probed->config)),
			"CAP_SYS_ADMIN");
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), CALLS);
	assert_int_equal(get_total(probed, "syscall_latency syscall=getppid"), CALLS);
	assert_int_equal(json_array_size(get_records(probed, "probe_cpu source=runq")), 0);
}

ROOT_TEST(test_reload_enables_stacks_for_other_user)
{
	struct process *work = prepare_command(ARGV(TARGET_PROGRAM, "run_chain", "300"));
	struct process *probed =
		daemon_launch(make_nobody_launch(UNIT_CAPABILITIES, ARGV(install_copy())),
			      write_config_file(WITH_PROBES("")));

	assert_idle_capabilities(probed, UNIT_CAPABILITIES, 0);
	daemon_reload(probed, PROFILE, work->pid);
	workload_finish(work);
	daemon_stop(probed);
	assert_true(get_stack_time(probed, "cpu_stacks", "_start;*;main;run_chain;*_syscall*;*") >
		    0);
}

static void on_signal(int signal)
{
}

static void signal_self(void *unused)
{
	signal(SIGUSR1, on_signal);
	for (;;) {
		raise(SIGUSR1);
		sleep_for_ns(5 * MS);
	}
}

/* The uprobe is attached at the first signal, after the reload has finished. */
ROOT_TEST(test_reload_enables_handlers_for_other_user)
{
	struct process *work = workload_start(signal_self, NULL);
	struct process *probed =
		daemon_launch(make_nobody_launch(UNIT_CAPABILITIES, ARGV(install_copy())),
			      write_config_file(WITH_PROBES("")));

	daemon_reload(probed, HANDLERS, work->pid);
	workload_release(work);
	wait_until(get_total(probed, "signal_handler_entry handler=on_signal"));
}

ROOT_TEST(test_handlers_report_missing_uprobe_capabilities)
{
	struct process *work = workload_start(signal_self, NULL);
	struct process *probed =
		daemon_launch(make_nobody_launch(METRICS_CAPABILITIES, ARGV(install_copy())),
			      write_config_file(HANDLERS, work->pid));

	workload_release(work);
	wait_until(strstr(get_stderr(probed), "CAP_SYS_ADMIN and CAP_SYS_PTRACE"));
}

ROOT_TEST(test_stacks_report_missing_cap_sys_ptrace)
{
	struct process *probed = daemon_launch(
		make_nobody_launch(UNIT_CAPABILITIES & ~CAP(SYS_PTRACE), ARGV(install_copy())),
		write_config_file(PROFILE, getpid()));

	assert_contains(get_stderr(probed), "need CAP_SYS_PTRACE");
}

static const char *get_startup_error(uint64_t held, const char *config)
{
	struct process *probed = process_wait(process_launch(make_nobody_launch(
		held, ARGV(install_copy(), "-d", "1", "-c", write_config_file("%s", config)))));

	assert_int_equal(probed->status, 1);
	return get_stderr(probed);
}

ROOT_TEST(test_missing_capability_is_named)
{
	assert_contains(get_startup_error(CAP(BPF), WITH_PROBES("softirq = { };")),
			"with CAP_PERFMON\n");
	assert_contains(get_startup_error(CAP(PERFMON), WITH_PROBES("softirq = { };")),
			"with CAP_BPF\n");
}

static void clear_umask(void *unused)
{
	umask(0);
}

TEST(test_output_files_are_not_world_accessible)
{
	struct process *probed =
		daemon_launch((struct launch){ .prepare = clear_umask },
			      write_config_file("sinks = { csv = { path = '%s'; }; };",
						get_temp_path("out.csv")));
	struct stat file;

	MUST(stat(get_temp_path("out.csv"), &file));
	assert_int_equal(file.st_mode & S_IRWXO, 0);
	assert_contains(read_file(format_text("/proc/%d/status", probed->pid)), "Umask:\t0007");
}
