// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of reloads under load: random valid and invalid configs, and a fault injected at each
 * reload step.
 */
#include "faults.h"
#include "stress.h"

#include <sys/mman.h>

#define MAX_PARTS 16

/* A config fragment, in which # is replaced by a digit that changes with each edit. */
struct part {
	enum section {
		TOP,
		SINKS,
		PROBES,
		SECTIONS
	} section;
	const char *text;
	bool always;
	bool on;
	unsigned int revision;
};

struct config_model {
	pid_t pid;
	int occupied_port;
	struct part parts[MAX_PARTS];
};

static struct config_model build_config_model(pid_t pid)
{
	const char *const filter = format_text("pid = %d; max_series = 10#;", pid);
	const int occupied_port = find_free_port();

	serve_port(SOCK_STREAM, occupied_port);
	return (struct config_model){
		pid,
		occupied_port,
		{
			{ TOP, "interval = '5#ms';", true },
			{ TOP, "control_socket = 'control#';" },
			{ SINKS,
			  "stdout = { format = 'json'; top = #; types = [ 'counter', 'histogram' ]; };",
			  true },
			{ SINKS, format_text("csv = { path = '%s#'; };", get_temp_path("csv")) },
			{ SINKS, format_text("prometheus = { address = '127.0.0.#:%d'; };",
					     find_free_port()) },
			{ SINKS,
			  format_text("statsd = { address = '%s#'; };", get_temp_path("absent")) },
			{ PROBES, format_text(CALLS("steady", "syscall-count", ""), pid), true },
			{ PROBES, format_text(COUNTER("max_series = 10#;"), pid), true },
			{ PROBES, format_text(TIMER("slower_than = '#0us';"), pid), true },
			{ PROBES,
			  format_text("runq = { %s by = 'cgroup'; blame = true; };", filter) },
			{ PROBES, format_text("offcpu = { %s };", filter) },
			{ PROBES,
			  format_text("signal-latency = { %s handlers = true; };", filter) },
			{ PROBES, format_text("profile = { %s };", filter) },
			{ PROBES, "softirq = { max_series = 10#; };" },
			{ PROBES, "block = { max_series = 10#; };" },
		},
	};
}

static void mutate_config(struct config_model *config_model, unsigned int inverse_probability)
{
	for (struct part *part = config_model->parts; part->text; part++) {
		if (!is_random_one_in(inverse_probability))
			continue;
		part->on = is_random_one_in(2);
		part->revision = get_random_below(9);
	}
}

/* Appends `extra` at the end of its section. */
static char *format_config(const struct config_model *config_model, struct part extra)
{
	const char *sections[SECTIONS] = { "", "", "" };

	for (const struct part *part = config_model->parts; part->text; part++) {
		char *const text = format_text("%s", part->text), *const mark = strchr(text, '#');

		if (mark)
			*mark = (char)('1' + part->revision);
		if (part->on || part->always)
			sections[part->section] =
				format_text("%s%s\n", sections[part->section], text);
	}
	sections[extra.section] = format_text("%s%s\n", sections[extra.section], extra.text ?: "");
	return format_text("plugin_path = [ '%s', '%s' ];\n%ssinks = {\n%s};\nprobes = {\n%s}",
			   get_build_path("tests/stress"), get_build_path("tests/core/plugins"),
			   sections[TOP], sections[SINKS], sections[PROBES]);
}

/* The later errors in the list are detected only after other instances have been opened. */
static char *format_invalid_config(const struct config_model *config_model)
{
	const struct part invalid_parts[] = {
		{ TOP, "intervall = '1s';" },
		{ TOP, "'a stray string'" },
		{ TOP, "@include 'absent'" },
		{ PROBES, "absent = { };" },
		{ PROBES, "steady = { };" },
		{ PROBES, "library = { };" },
		{ PROBES, "future = { };" },
		{ PROBES, "failing = { hook = 'check'; };" },
		{ PROBES, "failing = { hook = 'open'; };" },
		{ PROBES, "failing = { hook = 'start'; };" },
		{ SINKS, "marker = { fault = 'open'; };" },
		{ SINKS,
		  format_text("file = { plugin = 'csv'; path = '%s'; };", get_temp_path("a/b")) },
		{ SINKS, format_text("page = { plugin = 'prometheus'; address = '127.0.0.1:%d'; };",
				     config_model->occupied_port) },
	};
	char *text, *probes;

	if (!is_random_one_in(8))
		return format_config(config_model,
				     invalid_parts[get_random_below(COUNT_OF(invalid_parts))]);
	/* Truncate the config, to simulate a file that an editor is still writing. */
	text = format_config(config_model, (struct part){ 0 });
	probes = strstr(text, "\nprobes") + 2;
	probes[get_random_below(strlen(probes))] = '\0';
	return text;
}

static void assert_no_leak(struct process *probed, struct footprint before,
			   const struct bpf_object_set *seen, size_t own_objects)
{
	wait_until(is_footprint_within(probed, before));
	wait_until(object_set_count_alive(seen) == own_objects);
	daemon_stop(probed);
	wait_until(object_set_count_alive(seen) == 0);
}

ROOT_TEST(test_random_reloads_lose_and_leak_nothing)
{
	const unsigned int reloads = get_test_size(30, 1000);
	struct steady_load *const load = steady_load_start();
	struct config_model config_model = build_config_model(load->work->pid);
	const char *const first = format_config(&config_model, (struct part){ 0 });
	struct process *const probed = start_sanitized_daemon("%s", first);
	const struct footprint before = get_footprint(probed);
	struct bpf_object_set *const seen = allocate_zeroed(sizeof(*seen));
	unsigned int invalid_count = 0;
	size_t own_objects;
	uint64_t calls;

	object_set_add_process(seen, probed);
	own_objects = seen->count;
	workload_release(load->work);
	for (unsigned int i = 1; i < reloads; i++) {
		struct config_model next = config_model;
		const bool is_valid = is_random_one_in(2);

		mutate_config(&next, 8);
		daemon_reload(probed, "%s",
			      is_valid ? format_config(&next, (struct part){ 0 })
				       : format_invalid_config(&next));
		object_set_add_process(seen, probed);
		invalid_count += !is_valid;
		config_model = is_valid ? next : config_model;
	}
	daemon_reload(probed, "%s", first);
	object_set_add_process(seen, probed);
	calls = steady_load_stop(load);
	assert_no_leak(probed, before, seen, own_objects);

	printf("%u reloads, %u of them broken; %zu BPF objects; %lu calls, %lu lost to the timer\n",
	       reloads, invalid_count, seen->count, calls,
	       calls - get_total(probed, "syscall_latency"));
	assert_int_equal(get_total(probed, "reloads result=refused"), invalid_count);
	assert_int_equal(get_total(probed, "reloads result=ok"), reloads - invalid_count);
	assert_int_equal(get_total(probed, "syscall_calls probe=steady"), calls);
	assert_int_equal(get_total(probed, "syscall_calls probe=calls"), calls);
	assert_in_range(get_total(probed, "syscall_latency"),
			calls - get_total(probed, "lost source=timer reason=reload"), calls);
}

static void preload_faults(void *path)
{
	setenv("FAULTS", path, 1);
	setenv("LD_PRELOAD", get_build_path("tests/stress/faults.so"), 1);
}

static struct faults *map_shared_faults(const char *path)
{
	struct faults *const faults = allocate_shared(sizeof(*faults));
	const int fd = defer_close(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));

	MUST(ftruncate(fd, sizeof(*faults)));
	assert_ptr_equal(mmap(faults, sizeof(*faults), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_FIXED, fd, 0),
			 faults);
	return faults;
}

#define HOURLY "interval = '1h'; sinks = { " JSON_SINK

/*
 * Reloads from a counter-only config to a larger config while call 1 fails, then call 2, and so on.
 * Each reload must either be rejected or work completely.
 */
static void fail_each_step(const char *(*build_config)(pid_t pid),
			   void (*use)(struct process *probed), const char *timed)
{
	const unsigned int stride = get_test_size(0, 1) ? 1 : 16;
	struct process *const work = caller_start(1);
	const char *const path = get_temp_path("faults");
	struct faults *const faults = map_shared_faults(path);
	const char *const first = format_text(HOURLY "}; probes = { " COUNTER("") "};", work->pid);
	const char *const second = build_config(work->pid);
	struct process *const probed = launch_sanitized_daemon(
		(struct launch){ .prepare = preload_faults, .context = (void *)path },
		write_config_file("%s", first));
	const struct footprint before = get_footprint(probed);
	struct bpf_object_set *const seen = allocate_zeroed(sizeof(*seen));
	unsigned int attempts = 0, accepted = 0;
	size_t own_objects;
	bool failed = true;

	object_set_add_process(seen, probed);
	own_objects = seen->count;
	for (unsigned int step = 1 + get_random_below(stride); failed; step += stride, attempts++) {
		const size_t logged = strlen(get_stderr(probed));

		faults->countdown = (int)step;
		daemon_reload(probed, "%s", second);
		failed = !faults->countdown;
		faults->countdown = 0;
		workload_step(work);
		if (strstr(get_stderr(probed) + logged, "reload refused")) {
			assert_true(failed);
			continue;
		}
		if (strstr(get_stderr(probed) + logged, "left out"))
			fail_test("a failed %s was blamed on the kernel", faults->failed);
		accepted++;
		object_set_add_process(seen, probed);
		use(probed);
		daemon_reload(probed, "%s", first);
		object_set_add_process(seen, probed);
	}
	assert_no_leak(probed, before, seen, own_objects);
	printf("%u attempts, %u accepted\n", attempts, accepted);
	assert_true(attempts > accepted);
	assert_int_equal(get_total(probed, "syscall_calls"), attempts);
	assert_int_equal(get_total(probed, "%s", timed), accepted);
}

static int port;

static const char *build_config_with_sinks(pid_t pid)
{
	port = find_free_port();
	return format_text("control_socket = 'control';" HOURLY "csv = { path = '%2$s'; };\n"
			   "prometheus = { address = '127.0.0.1:%3$d'; }; };\n"
			   "probes = { " COUNTER("max_series = 9;") TIMER("optional = true;") "};",
			   pid, get_temp_path("csv"), port);
}

static void use_sinks(struct process *probed)
{
	assert_contains(send_http_request(port, GET_METRICS), " 200 ");
	assert_int_equal(run_command(PROBED, "reload", "-c", probed->config)->status, 0);
	/* Discard this reload's READY=1, so that the next reload does not consume it. */
	discard_datagrams(probed->channel);
}

ROOT_TEST(test_failed_reload_leaks_nothing_at_any_step)
{
	fail_each_step(build_config_with_sinks, use_sinks, "syscall_latency");
}

static const char *build_config_with_stacks(pid_t pid)
{
	const struct cgroup *const cgroup = cgroup_new("work");

	cgroup_enter(cgroup, pid);
	return format_text(HOURLY "}; probes = { " COUNTER("") TIMER(
				   "slower_than = '1ns'; stacks = true; cgroup = '%2$s';") "};",
			   pid, cgroup->directory);
}

static void use_nothing(struct process *probed)
{
}

ROOT_TEST(test_failed_reload_leaks_nothing_with_stacks_enabled)
{
	fail_each_step(build_config_with_stacks, use_nothing, "syscall_latency_slow");
}
