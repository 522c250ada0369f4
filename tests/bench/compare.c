// SPDX-License-Identifier: BSD-2-Clause
/*
 * Times one load under each contender, in rounds. Each trial restarts the contender. If one
 * contender starts slowly, all contenders get fewer and longer trials.
 */
#include "bench.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MIN_TRIAL_NS (100 * MS)
#define WARM_UP_NS (120 * MS)
#define MIN_ROUNDS 5
#define MAX_ROUNDS 100
#define MIN_BATCHES 100
#define DEFAULT_SECONDS 12
#define MAX_PEERS 8

enum contender {
	BASELINE,
	FLOOR,	       /* an empty program on each of probed's hooks */
	CLOCKED_FLOOR, /* FLOOR plus one clock read per hook, if the probe measures time */
	TASK_FLOOR,    /* CLOCKED_FLOOR plus a current-task lookup on syscall hooks */
	PLAIN,
	PROBED_ITSELF,
	PEER,
	CONTENDER_COUNT,
	WARM_UP, /* batches that are excluded from the results */
};

struct comparison {
	const struct row *row;
	struct runner *runner;
	const char *const *hooks; /* the tracepoint of each of probed's programs */
	enum contender floor;	  /* the floor variant being measured */
	uint64_t trial_ns;
};

static void measure_contender(struct comparison *comparison, enum contender contender,
			      const struct process *process)
{
	const char *const *programs = process ? read_object_ids(process, "prog_id") : ARGV(NULL);

	runner_measure(comparison->runner, contender, comparison->trial_ns,
		       comparison->row->in_program_time ? programs : NULL);
}

static const char *expand_variables(const char *text, pid_t pid)
{
	const char *variable;

	while ((variable = strstr(text, "$PID")))
		text = format_text("%.*s%d%s", (int)(variable - text), text, pid,
				   variable + strlen("$PID"));
	while ((variable = strstr(text, "$CGROUP")))
		text = format_text("%.*s%s%s", (int)(variable - text), text,
				   get_workload_cgroup()->path, variable + strlen("$CGROUP"));
	return text;
}

static void run_probed_trial(struct comparison *comparison, enum contender contender,
			     const char *probes)
{
	struct process *probed =
		daemon_start("interval = '100ms'; sinks = { " JSON_SINK " }; probes = { %s };",
			     expand_variables(probes, runner_get_pid(comparison->runner)));

	if (contender == PROBED_ITSELF)
		comparison->hooks = read_fdinfo_values(probed, "tp_name");
	/* Measure the steady state: the daemon caches the frequent series at its first report. */
	runner_measure(comparison->runner, WARM_UP, WARM_UP_NS, NULL);
	measure_contender(comparison, contender, probed);
	daemon_stop(probed);
}

static bool is_syscall_hook(const char *hook)
{
	return !strncmp(hook, "sys_", strlen("sys_"));
}

static struct bpf_insn make_helper_call(enum bpf_func_id helper)
{
	return (struct bpf_insn){ .code = BPF_JMP | BPF_CALL, .imm = helper };
}

static int load_empty_program(const struct comparison *comparison, size_t program)
{
	struct bpf_insn code[4];
	size_t length = 0;

	if (comparison->floor >= TASK_FLOOR && is_syscall_hook(comparison->hooks[program]))
		code[length++] = make_helper_call(BPF_FUNC_get_current_task_btf);
	if (comparison->floor >= CLOCKED_FLOOR && !comparison->row->only_counts &&
	    !is_duplicate(comparison->hooks, program))
		code[length++] = make_helper_call(BPF_FUNC_ktime_get_ns);
	code[length++] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	code[length++] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	return MUST(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty", "Dual BSD/GPL", code,
				  length, NULL));
}

static void attach_empty_programs(void *context)
{
	const struct comparison *comparison = context;

	for (size_t i = 0; comparison->hooks[i]; i++)
		MUST(bpf_raw_tracepoint_open(comparison->hooks[i],
					     load_empty_program(comparison, i)));
	wait_at_barrier();
}

static void run_floor_trial(struct comparison *comparison, enum contender floor)
{
	struct process *holder;

	comparison->floor = floor;
	holder = workload_start(attach_empty_programs, comparison);
	workload_step(holder);
	measure_contender(comparison, floor, holder);
	workload_finish(holder);
}

static bool has_syscall_hook(const struct comparison *comparison)
{
	for (const char *const *hook = comparison->hooks; *hook; hook++)
		if (is_syscall_hook(*hook))
			return true;
	return false;
}

static bool is_contender_enabled(const struct comparison *comparison, enum contender contender)
{
	switch (contender) {
	case CLOCKED_FLOOR:
		return !comparison->row->only_counts;
	case TASK_FLOOR:
		return has_syscall_hook(comparison);
	case PLAIN:
		return comparison->row->plain;
	case PEER:
		return comparison->row->peer;
	default:
		return true;
	}
}

static void mount_tracefs(void *unused)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	/* The peer tools of Debian 12 expect tracefs under debugfs. */
	MUST(mount("none", "/sys/kernel/debug", "tmpfs", 0, NULL));
	MUST(mkdir("/sys/kernel/debug/tracing", 0700));
	MUST(mount("none", "/sys/kernel/debug/tracing", "tracefs", 0, NULL));
}

static bool is_tracing(struct process *peer, bool silent)
{
	if (process_has_exited(peer))
		fail_test("the peer ended with status %d; ./bootstrap deps installs it",
			  peer->status);
	if (silent)
		return !run_command("sh", "-c",
				    format_text("grep -qs link_id /proc/%d/fdinfo/*", peer->pid))
				->status;
	return strstr(get_stdout(peer), "Tracing");
}

static void run_peer_trial(struct comparison *comparison)
{
	char *commands = format_text(
		"%s", expand_variables(comparison->row->peer, runner_get_pid(comparison->runner)));
	const uint64_t launch_ns = get_time_ns();
	struct process *peers[MAX_PEERS] = { NULL };
	size_t count = 0;
	uint64_t startup_ns;

	for (const char *command; (command = strsep(&commands, "\n")); count++) {
		assert_true(count < MAX_PEERS);
		peers[count] = process_launch((struct launch){
			.argv = ARGV("sh", "-c", format_text("exec stdbuf -oL %s", command)),
			.prepare = mount_tracefs });
		wait_until(is_tracing(peers[count], comparison->row->silent_peer && !commands));
	}
	startup_ns = get_time_ns() - launch_ns;
	measure_contender(comparison, PEER, peers[0]);
	while (count)
		process_kill(peers[--count], SIGKILL);
	/* In later rounds, the total measurement time matches the peer's start-up time. */
	comparison->trial_ns = MAX(MIN_TRIAL_NS, startup_ns / CONTENDER_COUNT);
}

static double get_event_ns(const struct comparison *comparison, enum contender contender)
{
	return runner_get_result(comparison->runner, contender).ns;
}

static double get_added_ns(const struct comparison *comparison, enum contender contender)
{
	return get_event_ns(comparison, contender) - get_event_ns(comparison, BASELINE);
}

static double get_percent_lost(const struct comparison *comparison, enum contender contender)
{
	return 100 * (1 - get_event_ns(comparison, BASELINE) / get_event_ns(comparison, contender));
}

static void print_columns(const char *name, const struct comparison *comparison, double bare,
			  int decimals, double (*cost)(const struct comparison *, enum contender))
{
	printf("%-24s %7.0f", name, bare);
	for (enum contender contender = FLOOR; contender < CONTENDER_COUNT; contender++)
		printf(" %7s", is_contender_enabled(comparison, contender)
				       ? format_text("%.*f", decimals, cost(comparison, contender))
				       : "");
	if (comparison->row->peer)
		printf(" %6.2f", cost(comparison, PROBED_ITSELF) / cost(comparison, PEER));
}

static bool has_enough_batches(const struct comparison *comparison)
{
	for (enum contender contender = BASELINE; contender < CONTENDER_COUNT; contender++)
		if (is_contender_enabled(comparison, contender) &&
		    runner_get_result(comparison->runner, contender).batches < MIN_BATCHES)
			return false;
	return true;
}

static void print_row(const char *name, const struct comparison *comparison)
{
	static bool has_printed_header;
	const struct row *row = comparison->row;

	if (!has_printed_header)
		printf("%-24s %7s %7s %7s %7s %7s %7s %7s %6s %6s\n", "Added ns per event",
		       "(bare)", "floor", "+clock", "+task", "plain", "probed", "peer", "ratio",
		       "target");
	has_printed_header = true;
	print_columns(name, comparison, get_event_ns(comparison, BASELINE), 0, get_added_ns);
	if (row->peer)
		printf(" %6s  %.*s%s", row->target ? format_text("%.2f", row->target) : "",
		       (int)strcspn(row->peer, "'\n"), row->peer,
		       strchr(row->peer, '\n') ? " and the rest" : "");
	puts(row->in_program_time ? "; in BPF program time" : "");
	if (row->load->progress) {
		print_columns("  a second; % lost", comparison,
			      SECOND / get_event_ns(comparison, BASELINE), 1, get_percent_lost);
		putchar('\n');
	}
	if (row->peer && get_added_ns(comparison, PROBED_ITSELF) > get_added_ns(comparison, PEER))
		fail_test("%s costs more than its peer", name);
}

void compare_contenders(const char *name, const struct row *row)
{
	const char *seconds = getenv("BENCH_SECONDS");
	const uint64_t end =
		get_time_ns() + (seconds ? strtoul(seconds, NULL, 10) : DEFAULT_SECONDS) * SECOND;
	struct comparison *comparison = allocate_zeroed(sizeof(*comparison));

	comparison->row = row;
	comparison->runner = runner_start(row->load);
	comparison->trial_ns = MIN_TRIAL_NS;
	/* BPF statistics stay enabled only while this descriptor is open. */
	if (row->in_program_time)
		defer_close(bpf_enable_stats(BPF_STATS_RUN_TIME));

	for (unsigned int round = 0;
	     round < MIN_ROUNDS || get_time_ns() < end || !has_enough_batches(comparison);
	     round++) {
		if (round >= MAX_ROUNDS && get_time_ns() > end)
			fail_test(
				"too few batches ran without SMT contention; use an idle machine");
		measure_contender(comparison, BASELINE, NULL);
		run_probed_trial(comparison, PROBED_ITSELF, row->probes);
		if (row->plain)
			run_probed_trial(comparison, PLAIN, row->plain);
		for (enum contender floor = FLOOR; floor <= TASK_FLOOR; floor++)
			if (is_contender_enabled(comparison, floor))
				run_floor_trial(comparison, floor);
		if (row->peer)
			run_peer_trial(comparison);
	}
	print_row(name, comparison);
}
