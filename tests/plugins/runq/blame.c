// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of runq's `blame`. Unrelated processes may share the CPU, so each test compares only its
 * own processes.
 */
#include "../../harness/harness.h"

#include <pthread.h>
#include <sys/resource.h>

#define BLAME WITH_PROBES("runq = { pid = %d; blame = true; };")
#define WORK_NS (150 * MS)

struct hog {
	const char *comm;
	const struct cgroup *cgroup;
	int nice;
};

static void run_hog(void *context)
{
	const struct hog *const self = context;

	pin_to_cpu(0);
	set_comm(self->comm);
	MUST(setpriority(PRIO_PROCESS, 0, self->nice));
	if (self->cgroup)
		cgroup_enter(self->cgroup, 0);
	wait_at_barrier();
	for (;;)
		spin_for_ns(SECOND);
}

static struct process *start_hog(struct hog description)
{
	struct process *const process = workload_start(run_hog, &description);

	workload_step(process);
	return process;
}

static void *spin_for_work_time(void *unused)
{
	spin_for_ns(WORK_NS);
	return NULL;
}

static void spin_in_one_thread(void *unused)
{
	pin_to_cpu(0);
	wait_at_barrier();
	spin_for_work_time(NULL);
	wait_at_barrier();
}

static void spin_in_two_threads(void *unused)
{
	pthread_t other;

	pin_to_cpu(0);
	wait_at_barrier();
	assert_int_equal(pthread_create(&other, NULL, spin_for_work_time, NULL), 0);
	spin_for_work_time(NULL);
	pthread_join(other, NULL);
	wait_at_barrier();
}

static void assert_all_wait_attributed(struct process *probed)
{
	const uint64_t waited = get_total_ns(probed, "runq_wait");

	assert_in_range(get_total(probed, "runq_blame"), waited * 99 / 100, waited * 101 / 100);
	assert_in_range(get_total(probed, "runq_blame cause=unknown"), 0, waited / 10);
}

ROOT_TEST(test_neighbours_are_blamed_by_cpu_time)
{
	const struct cgroup *const cgroup = cgroup_new("noisy");
	struct process *const big = start_hog((struct hog){ make_unique_comm("big"), cgroup, 0 });
	struct process *const small = start_hog((struct hog){ make_unique_comm("small"), NULL, 5 });
	struct process *const victim = workload_start(spin_in_one_thread, NULL);
	struct process *probed;
	uint64_t big_ns, small_ns;

	workload_step(victim);
	probed = daemon_start(BLAME, victim->pid);
	big_ns = get_cpu_time(big->pid);
	small_ns = get_cpu_time(small->pid);
	workload_release(big);
	workload_release(small);
	workload_step(victim);
	big_ns = get_cpu_time(big->pid) - big_ns;
	small_ns = get_cpu_time(small->pid) - small_ns;
	daemon_stop(probed);

	/* The hogs also ran before and after the victim, until the test process was scheduled. */
	assert_in_range(get_total(probed, "runq_blame cause=neighbour culprit=%s culprit_cgroup=%s",
				  make_unique_comm("big"), cgroup->path),
			big_ns * 6 / 10, big_ns * 3 / 2);
	assert_in_range(get_total(probed, "runq_blame cause=neighbour culprit=%s",
				  make_unique_comm("small")),
			small_ns / 2, small_ns * 3 / 2);
	assert_int_equal(get_total(probed, "runq_blame cause=self") +
				 get_total(probed, "runq_blame cause=quota"),
			 0);
	assert_all_wait_attributed(probed);
}

ROOT_TEST(test_own_threads_are_blamed_as_self)
{
	struct process *const victim = workload_start(spin_in_two_threads, NULL);
	struct process *probed;

	workload_step(victim);
	probed = daemon_start(BLAME, victim->pid);
	workload_step(victim);
	daemon_stop(probed);
	assert_in_range(get_total(probed, "runq_blame cause=self"), 2 * WORK_NS * 7 / 10,
			2 * WORK_NS * 3 / 2);
	assert_all_wait_attributed(probed);
}

/* Sets a quota of 20 ms per 100 ms. Returns the path of the cgroup's cpu.stat. */
static const char *set_quota(const struct cgroup *cgroup)
{
	const char *const v2 = format_text("%s/cpu.max", cgroup->directory);

	if (access(v2, F_OK)) {
		write_file(format_text("%s/cpu.cfs_period_us", cgroup->directory), "100000");
		write_file(format_text("%s/cpu.cfs_quota_us", cgroup->directory), "20000");
	} else {
		write_file(v2, "20000 100000");
	}
	return format_text("%s/cpu.stat", cgroup->directory);
}

static uint64_t read_throttled_ns(const char *stat_path)
{
	const char *const stat = read_file(stat_path);

	return strstr(stat, "throttled_usec") ? parse_number_after(stat, "throttled_usec", 0) * US
					      : parse_number_after(stat, "throttled_time", 0);
}

ROOT_TEST(test_throttling_is_not_blamed_on_neighbour)
{
	const struct cgroup *const limited = cgroup_create(cgroup_describe(CGROUP_CPU, "limited"));
	const char *const stat_path = set_quota(limited);
	struct process *const neighbour =
		start_hog((struct hog){ make_unique_comm("by"), NULL, 0 });
	struct process *const victim = workload_start(spin_in_one_thread, NULL);
	struct process *probed;
	uint64_t throttled;

	workload_step(victim);
	cgroup_enter(limited, victim->pid);
	probed = daemon_start(BLAME, victim->pid);
	workload_release(neighbour);
	workload_step(victim);
	daemon_stop(probed);

	throttled = read_throttled_ns(stat_path);
	assert_true(throttled > 0);
	assert_in_range(get_total(probed, "runq_blame cause=quota"), throttled * 8 / 10,
			throttled * 12 / 10);
	/* While the victim is not throttled, the victim and the hog share the CPU. */
	assert_in_range(get_total(probed, "runq_blame culprit=%s", make_unique_comm("by")), 0,
			WORK_NS * 3 / 2);
	assert_all_wait_attributed(probed);
}

static void migrate_between_cpus(void *unused)
{
	wait_at_barrier();
	for (unsigned int round = 0; round < 20; round++) {
		pin_to_cpu(round);
		spin_for_ns(5 * MS);
	}
	wait_at_barrier();
}

ROOT_TEST(test_wait_across_cpu_migration_is_fully_attributed)
{
	struct process *const neighbour =
		start_hog((struct hog){ make_unique_comm("hog"), NULL, 0 });
	struct process *const victim = workload_start(migrate_between_cpus, NULL);
	struct process *probed;

	workload_step(victim);
	probed = daemon_start(BLAME, victim->pid);
	workload_release(neighbour);
	workload_step(victim);
	daemon_stop(probed);
	assert_true(get_total(probed, "runq_blame culprit=%s", make_unique_comm("hog")) > 0);
	assert_all_wait_attributed(probed);
}
