// SPDX-License-Identifier: BSD-2-Clause
/* Tests of handler tracing in unmodified binaries and language runtimes, built from targets/. */
#include "support.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define DISCOVER_HANDLERS "handlers = true; burst_rate = 10;"
#define STOP get_temp_path("stop")

#define run_compiler(...) assert_int_equal(run_command(__VA_ARGS__)->status, 0)

static const char *get_program_source(const char *name)
{
	return get_source_path(format_text("tests/plugins/signal-latency/targets/%s", name));
}

static void exec_argv(void *argv)
{
	MUST(execvp(*(char **)argv, argv));
}

struct traced {
	struct process *work, *probed;
};

static struct traced start_traced_program(void (*body)(void *), const char *const *argv,
					  const char *options)
{
	struct process *const work = workload_start(body, (void *)argv);
	struct process *const probed = start_signal_probe(work, options);

	workload_release(work);
	return (struct traced){ work, probed };
}

static void wait_for_handler(struct traced traced, const char *signal, const char *handler)
{
	wait_until(get_total(traced.probed, "signal_handler_entry signal=%s handler=%s", signal,
			     handler) &&
		   get_total(traced.probed, "signal_handler_run signal=%s", signal));
}

static void wait_for_burst(struct traced traced, const char *labels)
{
	wait_until(count_events(traced.probed, "signal_burst pid=%d handler_share=?.* %s",
				traced.work->pid, labels));
}

static void assert_clean_exit(struct traced traced)
{
	write_file(STOP, "now");
	assert_int_equal(process_wait(traced.work)->status, 0);
	daemon_stop(traced.probed);
}

static void assert_handler_discovered(void (*body)(void *), const char *program,
				      const char *handler)
{
	const struct traced traced =
		start_traced_program(body, ARGV(program, STOP), DISCOVER_HANDLERS);

	wait_for_handler(traced, "SIGUSR1", handler);
	assert_clean_exit(traced);
}

static const char *build_library(void)
{
	const char *const library = get_temp_path("libcaught.so");

	run_compiler("gcc", "-shared", "-fPIC", "-o", library, get_program_source("caught.c"));
	return library;
}

ROOT_TEST(test_handler_in_shared_library)
{
	run_compiler("gcc", "-o", get_temp_path("caught"), build_library());
	assert_handler_discovered(exec_argv, get_temp_path("caught"), "catch_signal");
}

ROOT_TEST(test_handler_in_stripped_non_pie_binary)
{
	run_compiler("gcc", "-s", "-no-pie", "-o", get_temp_path("caught"),
		     get_program_source("caught.c"));
	assert_handler_discovered(exec_argv, get_temp_path("caught"), "caught+0x*");
}

static void exec_in_private_mount(void *argv)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount("none", create_temp_dir("private"), "tmpfs", 0, NULL));
	copy_file(get_temp_path("caught"), get_temp_path("private/caught"));
	MUST(chmod(get_temp_path("private/caught"), 0755));
	exec_argv(argv);
}

ROOT_TEST(test_handler_in_other_mount_namespace)
{
	run_compiler("gcc", "-o", get_temp_path("caught"), get_program_source("caught.c"));
	assert_handler_discovered(exec_in_private_mount, get_temp_path("private/caught"),
				  "catch_signal");
}

#ifdef __x86_64__
ROOT_TEST(test_i386_handlers_return_through_both_sigreturn_calls)
{
	struct traced traced;

	run_compiler("gcc", "-m32", "-nostdlib", "-static", "-o", get_temp_path("i386"),
		     get_program_source("i386.s"));
	traced = start_traced_program(exec_argv, ARGV(get_temp_path("i386"), STOP),
				      DISCOVER_HANDLERS);
	wait_for_handler(traced, "SIGUSR1", "*");
	wait_for_handler(traced, "SIGUSR2", "*");
	assert_clean_exit(traced);
	assert_int_equal(get_total(traced.probed, "lost reason=unmatched"), 0);
}
#endif

ROOT_TEST(test_go_preemption_with_sigurg)
{
	struct traced traced;

	run_compiler("env", format_text("GOCACHE=%s", create_temp_dir("cache")), "go", "build",
		     "-ldflags=-s -w", "-o", get_temp_path("preempted"),
		     get_program_source("preempted.go"));
	traced = start_traced_program(exec_argv, ARGV(get_temp_path("preempted"), STOP),
				      DISCOVER_HANDLERS);
	wait_for_handler(traced, "SIGURG", "runtime.*igtramp*");
	wait_for_burst(traced, "signal=SIGURG comm=preempted runtime=go purpose=preemption");
	assert_clean_exit(traced);
}

ROOT_TEST(test_node_profiling_with_sigprof)
{
	const struct traced traced = start_traced_program(
		exec_argv,
		ARGV("node", "--cpu-prof", "--cpu-prof-dir", create_temp_dir("profile"), "-e",
		     "while (!fs.existsSync(process.argv[1]));", STOP),
		DISCOVER_HANDLERS);

	wait_for_handler(traced, "SIGPROF", "*");
	wait_for_burst(traced, "signal=SIGPROF runtime=node purpose=profiling");
	assert_clean_exit(traced);
}

ROOT_TEST(test_boehm_gc_stop_the_world_signals)
{
	struct traced traced;

	run_compiler("gcc", "-o", get_temp_path("collect"), get_program_source("collect.c"),
		     "-lgc");
	traced = start_traced_program(exec_argv, ARGV(get_temp_path("collect"), STOP),
				      DISCOVER_HANDLERS);
	wait_for_burst(traced, "signal=SIGPWR runtime=boehm-gc purpose=stopping*");
	wait_for_burst(traced, "signal=SIGXCPU runtime=boehm-gc purpose=restarting*");
	assert_clean_exit(traced);
}

ROOT_TEST(test_jvm_sigsegv_and_chained_application_handler)
{
	const char *const library = build_library(), *const classes = create_temp_dir("classes");
	struct traced traced;

	run_compiler("javac", "-J-XX:-UsePerfData", "-d", classes,
		     get_program_source("Faults.java"));
	traced = start_traced_program(
		exec_argv,
		ARGV("env", "LD_PRELOAD=/usr/lib/jvm/default-java/lib/libjsig.so", "java", "-Xint",
		     "-XX:-UsePerfData", "-cp", classes, "Faults", library, STOP),
		format_text(DISCOVER_HANDLERS "handler = '%s:catch_signal';", library));
	wait_until(strstr(get_stdout(traced.work), "loaded"));
	wait_for_handler(traced, "SIGSEGV", "*");
	wait_for_burst(traced, "signal=SIGSEGV runtime=jvm purpose=null*");
	MUST(kill(traced.work->pid, SIGPIPE));
	wait_for_handler(traced, "SIGPIPE", "catch_signal");
	assert_clean_exit(traced);
	/* The JVM's own handler ran first, and chained to catch_signal(). */
	assert_int_equal(get_total(traced.probed, "signal_handler_entry signal=SIGPIPE"), 2);
	assert_int_equal(get_total(traced.probed, "signal_handler_run signal=SIGPIPE"), 1);
}
