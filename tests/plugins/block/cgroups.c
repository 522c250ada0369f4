// SPDX-License-Identifier: BSD-2-Clause
/* The block probe's `cgroup` filter and label, on a loop device. */
#include "../../harness/harness.h"

#include <sys/param.h>

#define BLOCK_SIZE 4096
#define BLKIO_V1_ROOT "/sys/fs/cgroup/blkio"

static _Alignas(BLOCK_SIZE) char buffer[BLOCK_SIZE];

static bool has_blkio_v1(void)
{
	return access(BLKIO_V1_ROOT "/cgroup.procs", F_OK) == 0;
}

static void remove_directory(void *path)
{
	rmdir(path);
}

static const struct cgroup *create_io_cgroup(const char *name)
{
	struct cgroup *cgroup;

	if (has_blkio_v1()) {
		cgroup = allocate_zeroed(sizeof(*cgroup));
		cgroup->path = format_text("/probed-test.%d.%s", getpid(), name);
		cgroup->directory = format_text(BLKIO_V1_ROOT "%s", cgroup->path);
		defer_cleanup(remove_directory, (void *)cgroup_create(cgroup)->directory);
		return cgroup;
	}
	cgroup = cgroup_new(name);
	write_file(format_text("%s/../../cgroup.subtree_control", cgroup->directory),
		   "+io +memory");
	write_file(format_text("%s/../cgroup.subtree_control", cgroup->directory), "+io +memory");
	return cgroup;
}

struct job {
	const struct loop *loop;
	int open_flags;
	unsigned int block_count;
};

/* Leaves a gap after each block, so that no requests merge. */
static void write_blocks(void *context)
{
	const struct job *job = context;
	const int fd = MUST(open(job->loop->path, O_WRONLY | job->open_flags));

	for (off_t i = 0; i < job->block_count; i++)
		assert_int_equal(pwrite(fd, buffer, BLOCK_SIZE, 2 * i * BLOCK_SIZE), BLOCK_SIZE);
}

static void run_job(const struct cgroup *cgroup, struct job job)
{
	struct process *work = workload_start(write_blocks, &job);

	cgroup_enter(cgroup, work->pid);
	workload_finish(work);
}

/* Exact, unless the probe has reported that it missed a completion. */
static void assert_write_count(struct process *probed, const struct loop *loop,
			       const char *selector, uint64_t expected)
{
	assert_in_range(expected - get_total(probed, "block_latency device=%s op=write %s",
					     loop->name, selector),
			0, MIN(get_total(probed, "lost reason=unmatched"), 2));
}

/* The loop device's worker completes each request, and neither writer is current then. */
ROOT_TEST(test_requests_are_filtered_and_labelled_by_their_cgroup)
{
	const struct cgroup *web = create_io_cgroup("web"), *batch = create_io_cgroup("batch");
	const struct loop *loop = loop_new(16 << 20);
	struct process *probed = daemon_start(
		WITH_PROBES(
			"block = { by = 'cgroup'; };"
			"web = { plugin = 'block'; cgroup = '%s'; slower_than = '1ns'; max_events = 1000; };"),
		web->path);

	run_job(web, (struct job){ loop, O_DIRECT, 30 });
	run_job(batch, (struct job){ loop, O_DIRECT, 50 });
	MUST(fsync(defer_close(open(loop->path, O_WRONLY | O_CLOEXEC))));
	daemon_stop(probed);

	assert_write_count(probed, loop, format_text("probe=block cgroup=%s", web->path), 30);
	assert_write_count(probed, loop, format_text("probe=block cgroup=%s", batch->path), 50);
	assert_write_count(probed, loop, "probe=web", 30);
	assert_int_equal(
		count_events(probed, "block_latency type=event device=%s op=write cgroup=%s",
			     loop->name, web->path),
		get_total(probed, "block_latency probe=web device=%s op=write", loop->name));
	assert_int_equal(
		get_total(probed, "block_latency probe=web device=%s op=flush", loop->name), 0);
	assert_true(get_total(probed, "block_latency probe=block device=%s op=flush cgroup=",
			      loop->name) > 0);
}

/* The writer has exited before the test submits its pages. Cgroup v1 charges the submitter. */
ROOT_TEST(test_writeback_belongs_to_the_cgroup_that_the_kernel_charges)
{
	const struct cgroup *writer = create_io_cgroup("writer");
	const struct loop *loop = loop_new(16 << 20);
	struct process *probed = daemon_start(WITH_PROBES("block = { by = 'cgroup'; };"));

	run_job(writer, (struct job){ loop, 0, 40 });
	MUST(fsync(defer_close(open(loop->path, O_WRONLY | O_CLOEXEC))));
	daemon_stop(probed);
	assert_write_count(probed, loop, "probe=block", 40);
	assert_write_count(probed, loop, format_text("cgroup=%s", writer->path),
			   has_blkio_v1() ? 0 : 40);
}
