// SPDX-License-Identifier: BSD-2-Clause
/* Stalls that need the cgroup v2 memory controller or all of the memory, so only in the VM. */
#include "support.h"

#include <sys/mman.h>
#include <sys/prctl.h>

static void allocate_until_throttled(void *context)
{
	struct usage *usage = context;
	const struct usage start = read_usage();

	do {
		assert_ptr_not_equal(mmap(NULL, CHUNK_SIZE, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
				     MAP_FAILED);
		*usage = get_usage_since(start);
	} while (usage->elapsed_ns < usage->cpu_ns + usage->run_queue_ns + 500 * MS);
}

/* Without swap, reclaim frees no anonymous memory, so nearly all of the stall is the sleep. */
ROOT_TEST(test_memory_high_sleep_counts_as_cgroup_reclaim)
{
	struct usage *usage = allocate_shared(sizeof(*usage));
	const struct cgroup *cgroup;
	struct process *work, *probed;

	require_vm();
	cgroup = create_memory_v2_cgroup();
	work = workload_start(allocate_until_throttled, usage);
	probed = daemon_start(WITH_PROBES("memory-stall = { pid = %d; };"), work->pid);
	cgroup_enter(cgroup, work->pid);
	write_file(format_text("%s/memory.high", cgroup->directory), "8M");
	workload_finish(work);
	daemon_stop(probed);
	assert_stalls_cover_sleeps(probed, "cgroup_reclaim", usage);
}

ROOT_TEST(test_requested_reclaim_and_compaction_are_not_stalls)
{
	const struct cgroup *cgroup;
	struct process *work, *probed;

	require_vm();
	cgroup = create_memory_v2_cgroup();
	work = workload_start(read_device, loop_new(8 * MIB));
	cgroup_enter(cgroup, work->pid);
	workload_step(work);
	probed = daemon_start(WITH_PROBES("memory-stall = { pid = %d; };"), getpid());
	write_file(format_text("%s/memory.reclaim", cgroup->directory), "2M");
	write_file("/proc/sys/vm/compact_memory", "1");
	daemon_stop(probed);
	assert_true(read_counter(cgroup->directory, "memory.stat", "pgsteal ") > 0);
	assert_int_equal(get_total(probed, "memory_stall"), 0);
	assert_int_equal(get_total(probed, "lost"), 0);
}

static uint64_t read_allocation_stalls(void)
{
	uint64_t count = 0;

	for (const char *line = read_file("/proc/vmstat"); (line = strstr(line, "allocstall_"));
	     line++)
		count += parse_number_after(line, " ", 0);
	return count;
}

/* Leaves more free memory than the watermarks require, in chunks that only compaction can join. */
static void fragment_memory(void *unused)
{
	const size_t size = 256 * MIB;
	char *memory;

	MUST(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	for (size_t offset = 0; offset < size; offset += 2 * CHUNK_SIZE)
		MUST(munmap(memory + offset, CHUNK_SIZE));
	wait_at_barrier();
}

/* Reserving more huge pages than fit causes direct reclaim and compaction, but no OOM kill. */
ROOT_TEST(test_direct_reclaim_and_compaction_match_vmstat)
{
	uint64_t reclaim_count, compaction_count;
	struct process *probed;

	require_vm();
	workload_step(workload_start(read_device, loop_new(16 * MIB)));
	workload_step(workload_start(fragment_memory, NULL));
	probed = daemon_start(WITH_PROBES("memory-stall = { };"));
	reclaim_count = read_allocation_stalls();
	compaction_count = read_counter("/proc", "vmstat", "compact_stall ");
	write_file("/proc/sys/vm/nr_hugepages", "100000");
	write_file("/proc/sys/vm/nr_hugepages", "0");
	daemon_stop(probed);
	reclaim_count = read_allocation_stalls() - reclaim_count;
	compaction_count = read_counter("/proc", "vmstat", "compact_stall ") - compaction_count;

	assert_true(reclaim_count > 0);
	assert_true(compaction_count > 0);
	assert_int_equal(get_total(probed, "memory_stall kind=direct_reclaim"), reclaim_count);
	/* One compact_stall compacts up to two zones, DMA32 and DMA. */
	assert_in_range(get_total(probed, "memory_stall kind=compaction"), 1, 2 * compaction_count);
	assert_int_equal(get_total(probed, "lost"), 0);
}
