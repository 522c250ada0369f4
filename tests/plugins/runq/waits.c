// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the runq probe, compared with the scheduler's per-task statistics. */
#include "../../harness/harness.h"

#include <sched.h>
#include <sys/wait.h>

struct schedstat {
	uint64_t waited_ns;
	uint64_t switches;
};

struct pipe_peer {
	unsigned int cpu;
	bool real_time, sends_first;
	int in, out;
};

static bool is_off_cpu(const struct process *work)
{
	const char *call = read_file(format_text("/proc/%d/syscall", work->pid));

	/*
	 * /proc/PID/syscall shows a call once the task is off its CPU, but also while the task is
	 * waking.
	 */
	return strncmp(call, "running", strlen("running")) != 0 &&
	       strstr(read_file(format_text("/proc/%d/status", work->pid)), "\nState:\tS");
}

/*
 * `work` must be at its barrier, so that each switch onto a CPU has a matching switch off the CPU.
 */
static struct schedstat read_schedstat(const struct process *work)
{
	const char *status;

	wait_until(is_off_cpu(work));
	status = read_file(format_text("/proc/%d/status", work->pid));
	return (struct schedstat){
		.waited_ns = parse_number_after(
			read_file(format_text("/proc/%d/schedstat", work->pid)), "", 1),
		.switches = parse_number_after(status, "\nvoluntary_ctxt_switches:", 0) +
			    parse_number_after(status, "\nnonvoluntary_ctxt_switches:", 0),
	};
}

/*
 * Runs one step of `work` alongside `other`, and checks that each context switch produced one
 * sample.
 */
static struct process *trace_step(struct process *work, struct process *other, const char *filter,
				  uint64_t *waited_ns)
{
	const struct schedstat before = read_schedstat(work);
	struct process *probed = daemon_start(WITH_PROBES("runq = { %s };"), filter);
	struct schedstat after;
	uint64_t switches;

	workload_release(other);
	workload_step(work);
	after = read_schedstat(work);
	daemon_stop(probed);
	switches = after.switches - before.switches;
	assert_in_range(get_total(probed, "runq_wait"), switches - get_total(probed, "lost"),
			switches);
	assert_true(get_total(probed, "runq_wait") > switches * 9 / 10);
	*waited_ns = after.waited_ns - before.waited_ns;
	return probed;
}

static void spin_on_first_cpu(void *cpu_ns)
{
	pin_to_cpu(0);
	wait_at_barrier();
	spin_for_ns(*(uint64_t *)cpu_ns);
	wait_at_barrier();
}

static void spin_and_sleep(void *unused)
{
	pin_to_cpu(0);
	wait_at_barrier();
	for (int i = 0; i < 15; i++) {
		spin_for_ns(5 * MS);
		sleep_for_ns(20 * MS);
	}
	wait_at_barrier();
}

/* Pins the workload before measurement, because a migration distorts the scheduler's statistics. */
static struct process *start_pinned(void (*body)(void *), void *context)
{
	struct process *work = workload_start(body, context);

	workload_step(work);
	return work;
}

static uint64_t check_waits_against_hog(struct process *work)
{
	struct process *hog = start_pinned(spin_on_first_cpu, &(uint64_t){ TIMEOUT_NS });
	uint64_t waited, margin;
	struct process *probed =
		trace_step(work, hog, format_text("pid = %d;", work->pid), &waited);

	/* The scheduler reads its clock slightly before or after each hook. */
	margin = waited / 20 + get_total(probed, "runq_wait") * scale_timeout(100 * US);
	assert_in_range(get_total_ns(probed, "runq_wait") + margin, waited, waited + 2 * margin);
	return waited;
}

ROOT_TEST(test_cpu_bound_task_waits_match_schedstat)
{
	assert_true(check_waits_against_hog(
			    start_pinned(spin_on_first_cpu, &(uint64_t){ 200 * MS })) > 100 * MS);
}

ROOT_TEST(test_sleep_is_not_counted_as_waiting)
{
	check_waits_against_hog(start_pinned(spin_and_sleep, NULL));
}

static void run_pipe_peer(void *context)
{
	const struct pipe_peer *pipe_peer = context;
	char byte = 0;

	pin_to_cpu(pipe_peer->cpu);
	if (pipe_peer->real_time)
		MUST(sched_setscheduler(0, SCHED_FIFO,
					&(struct sched_param){ .sched_priority = 1 }));
	wait_at_barrier();
	if (pipe_peer->sends_first)
		MUST(write(pipe_peer->out, &byte, 1));
	for (int i = 0; i < 2000; i++) {
		MUST(read(pipe_peer->in, &byte, 1));
		MUST(write(pipe_peer->out, &byte, 1));
	}
	wait_at_barrier();
}

/* The filter must be applied to the woken task, although the current task is the waker. */
static void check_ping_pong(struct pipe_peer waker)
{
	const struct cgroup *measured = cgroup_new("measured");
	struct process *work, *other;
	int request_pipe[2], reply_pipe[2];
	uint64_t waited;

	MUST(pipe2(request_pipe, O_CLOEXEC));
	MUST(pipe2(reply_pipe, O_CLOEXEC));
	waker.in = defer_close(reply_pipe[0]);
	waker.out = defer_close(request_pipe[1]);
	waker.sends_first = true;
	other = start_pinned(run_pipe_peer, &waker);
	work = start_pinned(run_pipe_peer,
			    &(struct pipe_peer){ .in = defer_close(request_pipe[0]),
						 .out = defer_close(reply_pipe[1]) });
	cgroup_enter(measured, work->pid);
	trace_step(work, other, format_text("cgroup = '%s';", measured->path), &waited);
}

ROOT_TEST(test_each_wakeup_from_other_cgroup_is_one_sample)
{
	check_ping_pong((struct pipe_peer){ .cpu = 0 });
}

ROOT_TEST(test_each_wakeup_from_other_cpu_is_one_sample)
{
	check_ping_pong((struct pipe_peer){ .cpu = 1 });
}

ROOT_TEST(test_each_realtime_preemption_is_one_sample)
{
	check_ping_pong((struct pipe_peer){ .cpu = 0, .real_time = true });
}

static void fork_children(void *pids)
{
	for (int i = 0; i < 20; i++) {
		const pid_t child = MUST(fork());

		if (child == 0)
			_exit(0);
		((pid_t *)pids)[i] = MUST(waitpid(child, NULL, 0));
	}
}

ROOT_TEST(test_first_wait_of_new_task_is_counted)
{
	pid_t *pids = allocate_shared(20 * sizeof(*pids));
	struct process *work = workload_start(fork_children, pids);
	struct process *probed = daemon_start(
		WITH_PROBES("runq = { pid = %d; children = true; by = 'process'; };"), work->pid);

	workload_finish(work);
	daemon_stop(probed);
	for (int i = 0; i < 20; i++)
		assert_true(get_total(probed, "runq_wait pid=%d", pids[i]) > 0);
}

ROOT_TEST(test_idle_task_records_no_waits)
{
	const uint64_t start_ns = get_time_ns();
	struct process *probed =
		daemon_start(WITH_PROBES("idle = { plugin = 'runq'; comm = 'swapper/0'; };\n"
					 "all = { plugin = 'runq'; };"));

	wait_until(get_total(probed, "runq_wait probe=all") > 200);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "runq_wait probe=idle"), 0);
	assert_int_equal(count_samples_within(probed, (get_time_ns() - start_ns) * 2, INT64_MAX,
					      "runq_wait"),
			 0);
}

/*
 * These options produce the deepest BPF call chains, for which older verifiers have lower limits.
 */
ROOT_TEST(test_all_options_load_together)
{
	struct process *hog = start_pinned(spin_on_first_cpu, &(uint64_t){ TIMEOUT_NS });
	struct process *work = start_pinned(spin_on_first_cpu, &(uint64_t){ 50 * MS });
	struct process *probed = daemon_start(
		WITH_PROBES(
			"runq = { pid = %d; children = true; blame = true; slower_than = '1us';\n"
			"by = [ 'thread', 'cgroup', 'cpu' ]; };"),
		work->pid);

	workload_release(hog);
	workload_step(work);
	daemon_stop(probed);
	assert_true(get_total(probed, "runq_blame cause=neighbour") > 0);
	assert_int_equal(get_total(probed, "runq_blame"), get_total_ns(probed, "runq_wait"));
	assert_true(count_events(probed, "runq_wait") > 0);
}
