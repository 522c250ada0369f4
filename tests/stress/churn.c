// SPDX-License-Identifier: BSD-2-Clause
/* Tests with short-lived processes, cgroups and disks that far outnumber the available rows. */
#include "stress.h"

#include <linux/loop.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#define FIRST_DISK 4000 /* above the loop device numbers that the harness uses */
#define ROUNDS 100

/*
 * An idle series is retained for scrapers for five minutes, or until `max_series` series are idle.
 */
#define MAX_SERIES 256
#define WARM_UP_SERIES (16 * MAX_SERIES)
#define SERIES_BYTES 1024
#define TOLERANCE_BYTES (1 << 20)

typedef void create_function(void *context, unsigned int count);

/* Creates `count` objects with `make`, and returns the daemon's peak memory during that time. */
static uint64_t measure_peak_memory(struct process *probed, unsigned int count,
				    create_function *make, void *context)
{
	uint64_t peak = 0;

	for (unsigned int i = 0; i < ROUNDS; i++) {
		uint64_t bytes;

		make(context, (count + i) / ROUNDS);
		bytes = get_anonymous_bytes(probed);
		peak = MAX(peak, bytes);
	}
	return peak;
}

static void assert_memory_growth_bounded(unsigned int count, uint64_t before, uint64_t after,
					 uint64_t retained_series)
{
	printf("%u created and removed; memory peaked at %.1f MiB, then %.1f\n", count,
	       (double)before / MIB, (double)after / MIB);
	assert_in_range(after, 0, before + retained_series * SERIES_BYTES + TOLERANCE_BYTES);
}

/* For a `count` too small to reach `max_series`: only the retained series may add memory. */
static void run_churn(struct process *probed, unsigned int count, unsigned int series_each,
		      create_function *make, void *context)
{
	const uint64_t before = measure_peak_memory(probed, count / 2, make, context);
	const unsigned int rest = count - count / 2;

	assert_memory_growth_bounded(count, before,
				     measure_peak_memory(probed, rest, make, context),
				     (uint64_t)rest * series_each);
}

static void *exec_true(void *unused)
{
	call_getppid(1);
	execl("/bin/true", "true", NULL);
	_exit(EXIT_FAILURE);
}

static void exec_in_child_thread(void)
{
	const pid_t child = MUST(fork());
	pthread_t thread;

	if (!child) {
		assert_int_equal(pthread_create(&thread, NULL, exec_true, NULL), 0);
		pause();
	}
	reap_child(child);
}

struct forker {
	struct process *work;
	unsigned int remaining, forked, execs;
	char comm[16];
	pid_t pid; /* in the daemon's PID namespace */
};

static void fork_at_each_step(void *context)
{
	struct forker *const forker = context;

	for (forker->pid = getpid();; wait_at_barrier()) {
		for (; forker->remaining; forker->remaining--, forker->forked++) {
			const bool execs = forker->remaining % 50 == 0;

			forker->execs += execs;
			if (execs)
				exec_in_child_thread();
			else
				call_in_child(forker->comm, 1);
		}
	}
}

static void fork_children(void *context, unsigned int count)
{
	struct forker *const forker = context;

	forker->remaining = count;
	workload_step(forker->work);
}

/*
 * The number of processes with their own series depends on machine speed, so the warm-up counts
 * series.
 */
static void run_churn_past_retention(struct process *probed, unsigned int count,
				     struct forker *forker)
{
	uint64_t before = 0;

	while (get_total(probed, "syscall_latency comm=short") < WARM_UP_SERIES) {
		const uint64_t peak = measure_peak_memory(probed, 5000, fork_children, forker);

		before = MAX(before, peak);
		assert_in_range(forker->forked, 0, 100 * WARM_UP_SERIES);
	}
	printf("%u created and removed in the warm-up\n", forker->forked);
	assert_memory_growth_bounded(count, before,
				     measure_peak_memory(probed, count, fork_children, forker), 0);
}

static void restore_namespace(void *fd)
{
	setns(*(int *)fd, CLONE_NEWPID);
}

/* Starts the daemon in a new PID namespace, which the test's later children also join. */
static struct process *start_in_namespace(void)
{
	struct process *const probed = daemon_launch((struct launch){ .new_pid_namespace = true },
						     write_config_file(WITH_PROBES("")));
	int *const own = allocate_zeroed(sizeof(*own));

	*own = defer_close(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
	defer_cleanup(restore_namespace, own);
	MUST(setns(defer_close(
			   open(format_text("/proc/%d/ns/pid", probed->pid), O_RDONLY | O_CLOEXEC)),
		   CLONE_NEWPID));
	return probed;
}

/*
 * Replaces daemon_stop(), because a namespace's init process exits only after all others are
 * reaped.
 */
static void flush_final_interval(struct process *probed)
{
	daemon_reload(probed, WITH_PROBES(""));
	wait_until(get_total(probed, "reloads result=ok") == 2);
}

static bool is_new_process_named(struct forker *forker, struct process *probed)
{
	fork_children(forker, 1);
	return get_total(probed, "syscall_latency comm=newcomer");
}

/* At full size, the pids wrap around if pid_max has the kernel's default value. */
ROOT_TEST(test_short_lived_processes_are_all_counted)
{
	const unsigned int count = get_test_size(2000, 100000);
	struct process *const probed = start_in_namespace();
	struct forker *const forker = allocate_shared(sizeof(*forker));

	strcpy(forker->comm, "short");
	forker->work = workload_start(fork_at_each_step, forker);
	workload_step(forker->work);
	daemon_reload(
		probed,
		WITH_PROBES("syscall-latency = { pid = %1$d; children = true; by = 'thread';\n"
			    "syscalls = [ 'getppid', 'execve' ]; max_series = %2$d; };\n"
			    "runq = { pid = %1$d; children = true; };"),
		forker->pid, MAX_SERIES);
	if (count < WARM_UP_SERIES)
		run_churn(probed, count, 1, fork_children, forker);
	else
		run_churn_past_retention(probed, count, forker);
	strcpy(forker->comm, "newcomer");
	wait_until(is_new_process_named(forker, probed));
	flush_final_interval(probed);

	printf("%lu of them had a series of their own\n",
	       get_total(probed, "syscall_latency comm=short"));
	assert_int_equal(get_total(probed, "syscall_latency"), forker->forked + forker->execs);
	assert_int_equal(get_total(probed, "lost source=syscall-latency"),
			 get_total(probed, "syscall_latency comm=other"));
	assert_true(get_total(probed, "runq_wait") + get_total(probed, "lost source=runq") >=
		    forker->forked);
}

/*
 * Forks a child with `pid` (any pid if 0), which reads from `release_fd` and then makes `calls`
 * calls.
 */
static pid_t fork_with_pid(pid_t pid, unsigned int calls, int release_fd)
{
	struct clone_args clone_args = { .exit_signal = SIGCHLD,
					 .set_tid = pid ? (uintptr_t)&pid : 0,
					 .set_tid_size = pid != 0 };
	const pid_t child = (pid_t)MUST(syscall(SYS_clone3, &clone_args, sizeof(clone_args)));

	if (!child) {
		MUST(read(release_fd, &(char){ 0 }, 1));
		call_getppid(calls);
		_exit(EXIT_SUCCESS);
	}
	return child;
}

static void reuse_pid(void *shared)
{
	pid_t *const pid = shared;
	int release_fd[2];

	MUST(pipe(release_fd));
	*pid = fork_with_pid(0, 1, release_fd[0]);
	wait_at_barrier();
	MUST(write(release_fd[1], "ab", 2));
	reap_child(*pid);
	reap_child(fork_with_pid(*pid, 100, release_fd[0]));
	wait_at_barrier();
}

ROOT_TEST(test_pid_filter_does_not_match_reused_pid)
{
	struct process *const probed = start_in_namespace();
	pid_t *const pid = allocate_shared(sizeof(*pid));
	struct process *const work = workload_start(reuse_pid, pid);

	workload_step(work);
	daemon_reload(probed, WITH_PROBES(COUNTER("")), *pid);
	workload_step(work);
	flush_final_interval(probed);
	assert_int_equal(get_total(probed, "syscall_calls"), 1);
}

struct cgroup_migration {
	struct process *work;
	const struct cgroup *home;
	unsigned int visited;
};

static void visit_cgroups(void *context, unsigned int count)
{
	struct cgroup_migration *const cgroup_migration = context;

	while (count--) {
		const struct cgroup *const job =
			cgroup_new(format_text("jobs/%u", cgroup_migration->visited++));

		cgroup_enter(job, cgroup_migration->work->pid);
		workload_step(cgroup_migration->work);
		cgroup_enter(cgroup_migration->home, cgroup_migration->work->pid);
		cgroup_remove(job);
	}
}

static bool is_new_cgroup_named(struct cgroup_migration *cgroup_migration, struct process *probed,
				unsigned int first)
{
	uint64_t named = 0;

	visit_cgroups(cgroup_migration, 1);
	for (unsigned int i = first; i < cgroup_migration->visited; i++)
		named += get_total(probed, "syscall_calls probe=few cgroup=*/jobs/%u", i);
	return named;
}

ROOT_TEST(test_short_lived_cgroups_are_all_counted)
{
	const unsigned int count = get_test_size(60, 1000);
	const struct cgroup *const jobs = cgroup_new("jobs");
	struct cgroup_migration cgroup_migration = { caller_start(10), cgroup_new("home") };
	struct process *const probed = daemon_start(
		WITH_PROBES(COUNTER("cgroup = '%2$s'; by = 'cgroup'; max_series = 2000;") CALLS(
			"few", "syscall-count", "by = 'cgroup'; max_series = 4;")),
		cgroup_migration.work->pid, jobs->path);

	run_churn(probed, count, 2, visit_cgroups, &cgroup_migration);
	wait_until(is_new_cgroup_named(&cgroup_migration, probed, count));
	daemon_stop(probed);
	for (unsigned int i = 0; i < cgroup_migration.visited; i++)
		assert_int_equal(
			get_total(probed, "syscall_calls probe=calls cgroup=%s/%u", jobs->path, i),
			10);
	assert_int_equal(get_total(probed, "syscall_calls probe=few"),
			 10 * cgroup_migration.visited);
	assert_int_equal(get_total(probed, "lost"),
			 get_total(probed, "syscall_calls probe=few cgroup=other"));
}

/* The probe's cgroup path table holds 4,096 entries, and eviction starts at half of that. */
#define CGROUPS_PER_ROUND 500
#define RESIDENT_CALLS 3

/* Even-numbered cgroups are created under the filter's cgroup. */
struct cgroup_sequence {
	const struct cgroup *parents[2], *resident;
};

/* Adjacent cgroups get different call counts, so that a mislabelled series is detected. */
static unsigned int get_call_count(unsigned int index)
{
	return 1 + index % 7;
}

static void run_cgroup_sequence(void *context)
{
	const struct cgroup_sequence *const cgroup_sequence = context;

	for (unsigned int index = 0;; index++) {
		struct cgroup cgroup = {
			.directory = format_text(
				"%s/%u", cgroup_sequence->parents[index % 2]->directory, index)
		};

		cgroup_enter(cgroup_create(&cgroup), 0);
		call_getppid(get_call_count(index));
		cgroup_enter(cgroup_sequence->resident, 0);
		cgroup_remove(&cgroup);
		if ((index + 1) % CGROUPS_PER_ROUND == 0) {
			call_getppid(RESIDENT_CALLS);
			wait_at_barrier();
		}
	}
}

ROOT_TEST(test_filters_and_names_survive_cgroup_table_eviction)
{
	const unsigned int rounds = get_test_size(9, 40), cgroup_count = rounds * CGROUPS_PER_ROUND;
	const struct cgroup *const inside = cgroup_new("inside");
	struct cgroup_sequence cgroup_sequence = { { inside, cgroup_new("outside") },
						   cgroup_new("inside/resident") };
	struct process *const work = workload_start(run_cgroup_sequence, &cgroup_sequence);
	struct process *const probed = daemon_start(
		WITH_PROBES(COUNTER("cgroup = '%2$s'; by = 'cgroup'; max_series = 16384;")),
		work->pid, inside->path);
	const char *const resident =
		format_text("syscall_calls cgroup=%s", cgroup_sequence.resident->path);
	const char *const transient = format_text("syscall_calls cgroup=%s/[0-9]*", inside->path);
	uint64_t *const calls = allocate_zeroed(cgroup_count * sizeof(*calls));
	const json_t *visits, *record;
	size_t i;

	for (uint64_t round = 1; round <= rounds; round++) {
		workload_step(work);
		wait_until(get_total(probed, "%s", resident) == round * RESIDENT_CALLS);
	}
	daemon_stop(probed);
	visits = get_records(probed, "%s", transient);
	json_array_foreach(visits, i, record) {
		const uint64_t index =
			parse_number_after(record_get_label(record, "cgroup"), "/inside/", 0);

		assert_in_range(index, 0, cgroup_count - 1);
		calls[index] += record_get_number(record, "value");
	}
	for (unsigned int index = 0; index < cgroup_count; index++)
		assert_int_equal(calls[index], index % 2 ? 0 : get_call_count(index));
	assert_int_equal(get_total(probed, "syscall_calls"),
			 get_total(probed, "%s", resident) + get_total(probed, "%s", transient));
	assert_int_equal(get_total(probed, "lost"), 0);
}

struct disks {
	int control, backing;
	unsigned int created_count;
	int numbers[2000];
};

/*
 * Each disk has a new number and therefore a new series. The disk is removed before the write is
 * asserted.
 */
static void write_to_new_disk(struct disks *disks)
{
	static _Alignas(BLOCK) char buffer[BLOCK];
	const struct loop_config config = { .fd = disks->backing,
					    .info.lo_flags = LO_FLAGS_AUTOCLEAR };
	int number = disks->created_count ? disks->numbers[disks->created_count - 1] + 1
					  : FIRST_DISK,
	    fd;
	bool written;

	assert_true(disks->created_count < COUNT_OF(disks->numbers));
	for (; ioctl(disks->control, LOOP_CTL_ADD, number) < 0; number++)
		assert_int_equal(errno, EEXIST);
	disks->numbers[disks->created_count++] = number;
	fd = open(format_text("/dev/loop%d", number), O_RDWR | O_DIRECT | O_CLOEXEC);
	written = ioctl(fd, LOOP_CONFIGURE, &config) == 0 && write(fd, buffer, BLOCK) == BLOCK;
	close(fd);
	wait_until(ioctl(disks->control, LOOP_CTL_REMOVE, number) == 0);
	assert_true(written);
}

static void write_to_new_disks(void *disks, unsigned int count)
{
	while (count--)
		write_to_new_disk(disks);
}

static bool is_new_disk_named(struct disks *disks, struct process *probed, unsigned int first)
{
	uint64_t named = 0;

	write_to_new_disks(disks, 1);
	for (unsigned int i = first; i < disks->created_count; i++)
		named +=
			get_total(probed, "block_bytes probe=few device=loop%d", disks->numbers[i]);
	return named;
}

ROOT_TEST(test_short_lived_disks_are_all_counted)
{
	const unsigned int count = get_test_size(20, 1000);
	uint64_t timed = 0, lost;
	struct disks disks = { defer_close(open("/dev/loop-control", O_RDWR | O_CLOEXEC)),
			       defer_close(memfd_create("disk", MFD_CLOEXEC)) };
	struct process *const probed = daemon_start(
		WITH_PROBES("block = { }; few = { plugin = 'block'; max_series = 16; };"));

	MUST(ftruncate(disks.backing, BLOCK));
	run_churn(probed, count, 6, write_to_new_disks, &disks);
	wait_until(is_new_disk_named(&disks, probed, count));
	daemon_stop(probed);
	for (unsigned int i = 0; i < disks.created_count; i++) {
		const char *const labels =
			format_text("probe=block op=write device=loop%d", disks.numbers[i]);
		const uint64_t writes = get_total(probed, "block_latency %s", labels);

		assert_in_range(writes, 0, 1);
		assert_int_equal(get_total(probed, "block_bytes %s", labels), writes * BLOCK);
		timed += writes;
	}
	lost = get_total(probed, "lost source=block reason=unmatched");
	printf("%lu of %u writes timed; %lu requests lost on all disks\n", timed,
	       disks.created_count, lost);
	assert_in_range(disks.created_count - timed, 0, lost);
	assert_int_equal(get_total(probed, "block_bytes probe=block device=other"), 0);
}
