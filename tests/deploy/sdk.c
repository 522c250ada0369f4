// SPDX-License-Identifier: BSD-2-Clause
/* Tests that build third-party plugins against the installed SDK and load them. */
#include "../sinks/support.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define RELEASE_COMMIT "afb3613"
#define DROP_IN "plugin_path = 'plugins';"
#define LIFETIME_NS (20 * MS)
#define THREADS 8

static void run_shell_script(const char *script)
{
	struct process *sh = run_command("sh", "-ec", script);

	if (sh->status)
		fail_test("%s failed:\n%s", script, get_stderr(sh));
}

/* Installs the SDK, and returns a shell prefix that points pkg-config at the installation. */
static const char *install_sdk(void)
{
	const char *stage = get_temp_path("stage");

	unsetenv("MAKEFLAGS");
	run_shell_script(format_text("make -C '%s' DESTDIR='%s' pkgconfigdir=/pc "
				     "install-sdkHEADERS install-sdkbpfHEADERS "
				     "install-sdkinternalHEADERS install-pkgconfigDATA",
				     get_build_path("."), stage));
	return format_text(
		"export PKG_CONFIG_SYSROOT_DIR='%1$s' PKG_CONFIG_PATH='%1$s/pc'; cd '%2$s';", stage,
		get_temp_path("."));
}

/* Returns a directory with the `examples` and `include` trees of the last release. */
static const char *extract_release(void)
{
	const char *directory = create_temp_dir("release");
	const char *git = format_text("git -c safe.directory='*' -C '%s'", get_source_path("."));

	if (run_command("sh", "-c", format_text("%s cat-file -e " RELEASE_COMMIT ":examples", git))
		    ->status)
		skip_test("needs a git clone that has commit " RELEASE_COMMIT);
	run_shell_script(format_text(
		"%s archive " RELEASE_COMMIT " examples include | tar -xC '%s'", git, directory));
	return directory;
}

/* Builds `tree`/examples/`name`, with the headers of `tree` or else with the installed SDK. */
static void install_example(const char *tree, const char *name, bool use_tree_headers)
{
	run_shell_script(format_text(
		"%s cp -r --no-preserve=mode '%s/examples/%s' example;"
		"make -C example CFLAGS='-Wall -Werror' %s; install -Dt plugins example/*.so",
		install_sdk(), tree, name,
		use_tree_headers ? format_text("SDK='-I%s/include'", tree) : ""));
}

TEST(test_examples_stay_short)
{
	run_shell_script(format_text("cd '%s'; test $(cat process-lifetime/*.c | wc -l) -le 80;"
				     "test $(cat graphite/*.c | wc -l) -le 60",
				     get_source_path("examples")));
}

static void *pause_forever(void *unused)
{
	pause();
	return NULL;
}

static void fork_children(void *unused)
{
	for (int child = 0; child < 6; child++) {
		const pid_t pid = MUST(fork());
		pthread_t thread;

		if (pid) {
			MUST(waitpid(pid, NULL, 0));
			continue;
		}
		for (int i = 0; i < THREADS; i++)
			pthread_create(&thread, NULL, pause_forever, NULL);
		sleep_for_ns(LIFETIME_NS);
		if (child == 0)
			kill(getpid(), SIGKILL);
		_exit(child < 3);
	}
	wait_at_barrier();
}

static void assert_example_probe_works(void)
{
	struct process *work = workload_start(fork_children, NULL);
	struct process *probed = daemon_start(DROP_IN WITH_PROBES(""));
	uint64_t elapsed;

	daemon_reload(probed,
		      DROP_IN WITH_PROBES("process-lifetime = { pid = %d; children = true; "
					  "by = 'comm'; slower_than = '10ms'; };"),
		      work->pid);
	elapsed = get_time_ns();
	workload_step(work);
	elapsed = get_time_ns() - elapsed;
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "process_lifetime end=killed"), 1);
	assert_int_equal(get_total(probed, "process_lifetime end=failed"), 2);
	assert_int_equal(get_total(probed, "process_lifetime end=ok"), 3);
	assert_int_equal(count_events(probed, "process_lifetime"), 6);
	assert_in_range(get_total_ns(probed, "process_lifetime"), 6 * LIFETIME_NS, elapsed);
}

ROOT_TEST(test_example_probe_starts_on_reload_and_counts_each_process_once)
{
	install_example(get_source_path("."), "process-lifetime", false);
	assert_example_probe_works();
}

ROOT_TEST(test_released_probe_source_works_with_current_sdk)
{
	install_example(extract_release(), "process-lifetime", false);
	assert_example_probe_works();
}

/* Fails if the map layout changes and PROBED_LAYOUT does not. */
ROOT_TEST(test_released_probe_binary_works_or_asks_for_rebuild)
{
	struct process *trial;

	install_example(extract_release(), "process-lifetime", true);
	trial = run_command(PROBED, "run", "-c", write_config_file(DROP_IN), "process-lifetime",
			    "--", "true");
	if (trial->status == 0)
		assert_example_probe_works();
	else
		assert_contains(get_stderr(trial), "rebuild it against this version's SDK");
}

static void call_with_special_comm(void *unused)
{
	set_comm("a.b c\n%");
	call_getppid(1000);
}

static const char *read_until_eof(int fd)
{
	const size_t size = 1 << 20;
	char *text = allocate_zeroed(size);

	for (size_t length = 0, read_size = 1; read_size; length += read_size)
		read_size = MUST(read(fd, text + length, size - 1 - length));
	return text;
}

static void assert_example_sink_works(void)
{
	const int port = find_free_port(), server = serve_port(SOCK_STREAM, port);
	struct process *work = workload_start(call_with_special_comm, NULL);
	struct process *probed = daemon_start(DROP_IN);
	const time_t start_time = time(NULL);
	const char *key = "probed.api.syscall_latency.getppid.a%2Eb%20c%0A%25.total ";
	const char *lines;

	daemon_reload(probed,
		      DROP_IN
		      "interval = '1h'; sinks = { graphite = { address = '127.0.0.1:%d'; }; };"
		      "probes = { api = { plugin = 'syscall-latency'; pid = %d; by = 'comm'; }; };",
		      port, work->pid);
	workload_finish(work);
	daemon_stop(probed);
	lines = read_until_eof(defer_close(accept(server, NULL, NULL)));
	assert_int_equal(parse_number_after(lines, key, 0), 1000);
	assert_in_range(parse_number_after(lines, key, 1), start_time, time(NULL) + 1);
}

ROOT_TEST(test_example_sink_starts_on_reload_and_sends_totals)
{
	install_example(get_source_path("."), "graphite", false);
	assert_example_sink_works();
}

ROOT_TEST(test_released_sink_source_works_with_current_sdk)
{
	install_example(extract_release(), "graphite", false);
	assert_example_sink_works();
}

ROOT_TEST(test_released_sink_binary_works)
{
	install_example(extract_release(), "graphite", true);
	assert_example_sink_works();
}

TEST(test_every_released_sdk_function_is_exported)
{
	run_shell_script(format_text(
		"cd '%s'; nm -D --defined-only --format=just-symbols '%s' | sort >exported;"
		"cat '%s'/include/probed/*.h | grep -v '^#' | tr '\\n;' ' \\n' | grep -o 'PROBED_API.*' |"
		"  grep -oE 'probed_[a-z_]+[[(]' | tr -d '[(' | sort -u >promised;"
		"grep -qx probed_emit promised; ! comm -13 exported promised | grep . >&2",
		get_temp_path("."), PROBED, extract_release()));
}

static void exec_true(void *unused)
{
	execl("/bin/true", "true", NULL);
}

/*
 * Runs `script` and installs the plugins that it builds. `block N` prints the guide's Nth code
 * block.
 */
static void build_from_guide(const char *script)
{
	run_shell_script(format_text(
		"%s block() { awk -v nth=$1 '/^```$/ { on = 0 } on; /^```./ { on = ++n == nth }' '%s'; };"
		"%s; install -Dt plugins *.so",
		install_sdk(), get_source_path("docs/plugins.md"), script));
}

ROOT_TEST(test_guide_probe_works_verbatim)
{
	struct process *work = workload_start(exec_true, NULL);
	struct process *probed;

	build_from_guide("block 1 >execs.bpf.c; block 2 >execs.c; block 3 | sh -e");
	probed =
		daemon_start(DROP_IN WITH_PROBES("execs = { pid = %d; by = 'comm'; };"), work->pid);
	workload_finish(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "execs comm=true"), 1);
}

/*
 * Builds the guide's first probe, changed to count by the guide's option, and runs it with the
 * guide's sink.
 */
static struct process *run_with_constant(const char *qualifiers)
{
	build_from_guide(format_text(
		"block 1 | sed '1a %s __u64 min_size;\ns/task, 1)/task, min_size)/' >execs.bpf.c;"
		"block 4 >option; block 2 | sed '1r option\ns/= metrics/&, .options = options/' >execs.c;"
		"block 5 >names.c; block 3 | sh -e; block 3 | sed '1d; s/execs/names/g' | sh -e",
		qualifiers));
	return run_command(PROBED, "run", "-c", write_config_file(DROP_IN), "execs,names", "--",
			   "/bin/true");
}

ROOT_TEST(test_guide_option_and_sink_work_verbatim)
{
	assert_contains(get_stdout(run_with_constant("const volatile")), "execs 4096\n");
}

ROOT_TEST(test_non_volatile_constant_is_rejected)
{
	assert_contains(get_stderr(run_with_constant("const")), "no const volatile min_size");
}

static struct process *run_recording_with(const char *call)
{
	build_from_guide(format_text("block 1 | sed 's/probed_count(0,/%s,/' >execs.bpf.c;"
				     "block 2 >execs.c; block 3 | sh -e",
				     call));
	return run_command(PROBED, "run", "-c", write_config_file(DROP_IN), "execs", "--",
			   "/bin/true");
}

ROOT_TEST(test_histogram_sample_in_counter_is_rejected)
{
	assert_contains(get_stderr(run_recording_with("probed_observe(0")), "no histogram");
}

ROOT_TEST(test_out_of_range_metric_index_is_rejected)
{
	assert_contains(get_stderr(run_recording_with("probed_count(1")), "no counter");
}

TEST(test_each_header_compiles_standalone)
{
	run_shell_script(format_text(
		"%s for header in $(find stage -path '*/probed/*.h' ! -path '*/bpf*' ! -path '*/internal/*'); do"
		"  cc -Wall -Werror -fsyntax-only $(pkg-config --cflags probed) -x c $header; "
		"done; test -n \"$header\"",
		install_sdk()));
}

static const char *write_resized_config(const char *name)
{
	return write_config_file(
		"plugin_path = '%s';" WITH_PROBES("it = { plugin = '%s'; first = 3; };"),
		get_build_path("tests/deploy"), name);
}

static void assert_resized_plugin_works(const char *name)
{
	struct process *probed = daemon_launch((struct launch){ 0 }, write_resized_config(name));

	daemon_stop(probed);
	assert_int_equal(get_total(probed, "first probe=it"), 3);
	assert_int_equal(get_total(probed, "second probe=it"), 7);
	assert_contains(get_stdout(run_command(PROBED, "describe", "-c", probed->config, name)),
			"second: counter; labels left, right\n");
}

TEST(test_shorter_descriptor_loads)
{
	assert_resized_plugin_works("shorter");
}

TEST(test_longer_descriptor_loads)
{
	assert_resized_plugin_works("longer");
}

TEST(test_longer_descriptor_with_unknown_field_set_is_rejected)
{
	struct process *check =
		run_command(PROBED, "check", "-c", write_resized_config("demanding"));

	assert_int_equal(check->status, 1);
	assert_contains(get_stderr(check), "demanding.so was built for plugin ABI");
}
