// SPDX-License-Identifier: BSD-2-Clause
/* The memory-stall probe, against the kernel's own counters and the workload's own clock. */
#include "support.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

#define MEMORY_V1_ROOT "/sys/fs/cgroup/memory"

static char chunk[CHUNK_SIZE];

static uint64_t read_pressure_ns(const struct cgroup *cgroup)
{
	return read_counter(cgroup->directory, "memory.pressure", "total=") * US;
}

static bool has_memory_v1(void)
{
	return access(MEMORY_V1_ROOT "/memory.limit_in_bytes", F_OK) == 0;
}

static void remove_directory(void *path)
{
	rmdir(path);
}

/* Call it before workload_start(), so that the workload has ended when it is removed. */
static struct cgroup *create_memory_v1_cgroup(void)
{
	struct cgroup *cgroup = allocate_zeroed(sizeof(*cgroup));

	cgroup->directory = format_text(MEMORY_V1_ROOT "/probed-test.%d", getpid());
	defer_cleanup(remove_directory, (void *)cgroup_create(cgroup)->directory);
	return cgroup;
}

/* A perf event that counts the cgroup reclaim calls of process `pid`. */
static int open_reclaim_counter(pid_t pid)
{
	const char *id = get_stdout(run_command(
		"unshare", "-m", "sh", "-c",
		"mount -t tracefs tracefs \"$0\" && cat \"$0\"/events/vmscan/mm_vmscan_memcg_reclaim_end/id",
		create_temp_dir("tracefs")));
	const struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT,
						    .size = sizeof(attributes),
						    .config = parse_number_after(id, "", 0) };

	return defer_close(
		syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

ROOT_TEST(test_cgroup_reclaim_matches_perf_count_and_pressure)
{
	const bool is_v1 = has_memory_v1();
	const struct cgroup *cgroup = is_v1 ? cgroup_new("limited") : create_memory_v2_cgroup();
	const struct cgroup *limited = is_v1 ? create_memory_v1_cgroup() : cgroup;
	struct process *work = workload_start(read_device, loop_new((is_v1 ? 512 : 48) * MIB));
	struct process *probed = daemon_start(
		WITH_PROBES("memory-stall = { cgroup = '%s'; by = [ 'process', 'cgroup' ]; };"
			    "unrelated = { plugin = 'memory-stall'; pid = %d; };"),
		cgroup->path, getpid());
	const char *selector = format_text("memory_stall kind=cgroup_reclaim pid=%d cgroup=%s",
					   work->pid, cgroup->path);
	const int counter_fd = open_reclaim_counter(work->pid);
	uint64_t reclaim_count, pressure_ns;

	cgroup_enter(cgroup, work->pid);
	cgroup_enter(limited, work->pid);
	write_file(
		format_text("%s/memory.%s", limited->directory, is_v1 ? "limit_in_bytes" : "max"),
		"16M");
	workload_step(work);
	daemon_stop(probed);

	assert_int_equal(read(counter_fd, &reclaim_count, sizeof(reclaim_count)),
			 sizeof(reclaim_count));
	assert_int_equal(get_total(probed, "%s", selector), reclaim_count);
	/* The cgroup's counters also include charges that hit the limit and did not reclaim. */
	assert_in_range(reclaim_count, 50,
			is_v1 ? read_counter(limited->directory, "memory.failcnt", "")
			      : read_counter(limited->directory, "memory.events", "max "));
	/* The kernel's interval encloses the probe's, and has a resolution of one tick. */
	pressure_ns = read_pressure_ns(cgroup);
	assert_in_range(get_total_ns(probed, "%s", selector), pressure_ns / 2,
			pressure_ns + 10 * MS);
	assert_int_equal(get_total(probed, "memory_stall probe=unrelated"), 0);
	assert_int_equal(get_total(probed, "lost"), 0);
}

struct writer {
	const struct loop *loop;
	struct usage usage;
};

static void write_until_throttled(void *context)
{
	struct writer *writer = context;
	const int fd = MUST(open(writer->loop->path, O_WRONLY));
	const struct usage start = read_usage();

	do {
		MUST(write(fd, chunk, sizeof(chunk)));
		writer->usage = get_usage_since(start);
	} while (writer->usage.sleep_count < 30);
	/* Neither of these sleeps is throttling. */
	MUST(fsync(fd));
	sleep_for_ns(20 * MS);
}

static void restore_dirty_ratio(void *unused)
{
	write_file("/proc/sys/vm/dirty_ratio", "20");
}

static void limit_dirty_pages(const struct loop *loop)
{
	const char *strict_limit = format_text("/sys/block/%s/bdi/strict_limit", loop->name);

	if (access(strict_limit, F_OK) == 0) {
		write_file(strict_limit, "1");
		write_file(format_text("/sys/block/%s/bdi/max_bytes", loop->name), "%lu", MIB);
		return;
	}
	/* Before Linux 6.2, only the global limit is enforced on a device with few dirty pages. */
	require_vm();
	defer_cleanup(restore_dirty_ratio, NULL);
	write_file("/proc/sys/vm/dirty_bytes", "%lu", MIB);
}

ROOT_TEST(test_dirty_throttle_matches_the_sleeps_of_the_writer)
{
	struct writer *writer = allocate_shared(sizeof(*writer));
	struct process *work, *probed;
	const json_t *event;

	writer->loop = loop_new(1024 * MIB);
	limit_dirty_pages(writer->loop);
	work = workload_start(write_until_throttled, writer);
	probed = daemon_start(
		WITH_PROBES("memory-stall = { pid = %d; slower_than = '1ns'; stacks = true; };"),
		work->pid);
	workload_finish(work);
	daemon_stop(probed);

	assert_stalls_cover_sleeps(probed, "dirty_throttle", &writer->usage);
	assert_in_range(get_total(probed, "memory_stall kind=dirty_throttle"), 1,
			writer->usage.sleep_count);
	event = json_array_get(get_records(probed, "memory_stall type=event kind=dirty_throttle"),
			       0);
	assert_string_equal(record_get_label(event, "pid"), format_text("%d", work->pid));
	assert_contains(json_dumps(event, 0), "balance_dirty_pages");
	assert_contains(json_dumps(event, 0), "write_until_throttled");
}
