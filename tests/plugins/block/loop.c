// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the block probe on loop devices. */
#include "../../harness/footprint.h"
#include "block/block.h"

#include <bpf/bpf.h>
#include <linux/fs.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#define BLOCK 4096
#define DISK_SIZE (16 << 20)

/* Columns of /proc/diskstats, after the name. */
enum column {
	READS = 0,
	SECTORS_READ = 2,
	WRITES = 4,
	WRITE_MERGES = 5,
	FLUSHES = 15
};

static _Alignas(BLOCK) char buffer[BLOCK];

static uint64_t read_diskstat(const struct loop *loop, enum column column)
{
	return parse_number_after(read_file("/proc/diskstats"), format_text(" %s ", loop->name),
				  column);
}

/* A daemon started before the device is created observes all of its requests, including udev's. */
static struct process *start_block_probe(void)
{
	return daemon_start(WITH_PROBES("block = { };"));
}

static uint64_t count_requests(struct process *probed, const struct loop *loop, const char *op)
{
	return get_total(probed, "block_latency device=%s op=%s", loop->name, op);
}

static uint64_t count_unmatched(struct process *probed)
{
	return get_total(probed, "lost source=block reason=unmatched");
}

/*
 * The count must be exact, except for missed completions that the probe reports as lost. Losses
 * cover all disks on the machine, so the tolerance is capped. `each` is the maximum that one
 * request adds.
 */
#define assert_total_or_lost(probed, actual, expected, each) \
	assert_in_range((expected) - (actual), 0, MIN(count_unmatched(probed), 2) * (each))
#define assert_requests(probed, loop, op, expected) \
	assert_total_or_lost(probed, count_requests(probed, loop, op), expected, 1)

/* Creates a backing file whose flushes need no real I/O. */
static int create_memory_file(void)
{
	const int fd = defer_close(memfd_create("disk", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	MUST(ftruncate(fd, DISK_SIZE));
	return fd;
}

static int open_disk(const struct loop *loop, int flags)
{
	return defer_close(open(loop->path, O_RDWR | O_CLOEXEC | flags));
}

static void set_queue_attribute(const struct loop *loop, const char *setting, const char *value)
{
	write_file(format_text("/sys/block/%s/queue/%s", loop->name, setting), "%s", value);
}

/* Returns the elapsed time in nanoseconds. */
static uint64_t read_blocks(const struct loop *loop, unsigned int count)
{
	const int disk = open_disk(loop, O_DIRECT);
	const uint64_t start_ns = get_time_ns();

	for (off_t i = 0; i < count; i++)
		assert_int_equal(pread(disk, buffer, BLOCK, i * BLOCK), BLOCK);
	return get_time_ns() - start_ns;
}

static void write_blocks(int disk, unsigned int count)
{
	for (off_t i = 0; i < count; i++)
		assert_int_equal(pwrite(disk, buffer, BLOCK, i * BLOCK), BLOCK);
}

static void check_reads(const char *scheduler)
{
	struct process *probed = start_block_probe();
	const uint64_t start_ns = get_time_ns();
	const struct loop *loop = loop_new(DISK_SIZE);

	set_queue_attribute(loop, "scheduler", scheduler);
	read_blocks(loop, 500);
	daemon_stop(probed);
	assert_true(read_diskstat(loop, READS) >= 500);
	assert_requests(probed, loop, "read", read_diskstat(loop, READS));
	assert_int_equal(get_total(probed, "block_queue device=%s", loop->name),
			 count_requests(probed, loop, "read"));
	assert_total_or_lost(probed, get_total(probed, "block_bytes device=%s op=read", loop->name),
			     read_diskstat(loop, SECTORS_READ) * 512, BLOCK);
	assert_in_range(get_total_ns(probed, "block_* type=histogram device=%s", loop->name),
			500 * US, get_time_ns() - start_ns);
	assert_int_equal(get_total(probed, "block_errors device=%s", loop->name), 0);
}

ROOT_TEST(test_reads_match_diskstats)
{
	check_reads("none");
}

ROOT_TEST(test_reads_through_scheduler_match_diskstats)
{
	check_reads("mq-deadline");
}

/* Each write passes the completion hook twice, before and after its flush. */
ROOT_TEST(test_synchronous_writes_count_once_and_flushes_match_diskstats)
{
	struct process *probed = start_block_probe();
	const struct loop *loop = loop_new_from_fd(create_memory_file());

	write_blocks(open_disk(loop, O_DIRECT | O_DSYNC), 100);
	daemon_stop(probed);
	assert_requests(probed, loop, "write", 100);
	assert_total_or_lost(probed,
			     get_total(probed, "block_bytes device=%s op=write", loop->name),
			     100 * BLOCK, BLOCK);
	assert_true(read_diskstat(loop, FLUSHES) >= 100);
	assert_requests(probed, loop, "flush", read_diskstat(loop, FLUSHES));
}

/* The kernel also completes each fsync as a zero-length write. */
ROOT_TEST(test_fsync_counts_as_flush_not_write)
{
	struct process *probed = start_block_probe();
	const struct loop *loop = loop_new_from_fd(create_memory_file());
	const int disk = open_disk(loop, 0);

	for (int i = 0; i < 20; i++)
		MUST(fsync(disk));
	daemon_stop(probed);
	assert_requests(probed, loop, "flush", 20);
	assert_int_equal(count_requests(probed, loop, "write"), 0);
}

ROOT_TEST(test_merged_writes_count_as_merged_requests)
{
	struct process *probed = start_block_probe();
	const struct loop *loop = loop_new(DISK_SIZE);
	const int disk = open_disk(loop, 0);

	set_queue_attribute(loop, "scheduler", "mq-deadline");
	set_queue_attribute(loop, "nomerges", "0");
	write_blocks(disk, 1000);
	MUST(sync_file_range(disk, 0, 0,
			     SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
				     SYNC_FILE_RANGE_WAIT_AFTER));
	daemon_stop(probed);
	assert_true(read_diskstat(loop, WRITE_MERGES) > 0);
	assert_requests(probed, loop, "write", read_diskstat(loop, WRITES));
	if (count_requests(probed, loop, "write") == read_diskstat(loop, WRITES))
		assert_int_equal(get_total(probed, "block_bytes device=%s op=write", loop->name),
				 1000 * BLOCK);
}

static void read_first_blocks(void *loop)
{
	read_blocks(loop, 200);
}

ROOT_TEST(test_parallel_reads_of_same_sectors_are_all_counted)
{
	struct process *probed = start_block_probe(), *readers[4];
	struct loop *loop = loop_new(DISK_SIZE);

	for (size_t i = 0; i < COUNT_OF(readers); i++)
		readers[i] = workload_start(read_first_blocks, loop);
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		workload_release(readers[i]);
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		assert_int_equal(process_wait(readers[i])->status, 0);
	daemon_stop(probed);
	assert_requests(probed, loop, "read", read_diskstat(loop, READS));
}

/* With iostats off, the kernel's timestamps are zero or stale from the request's previous use. */
ROOT_TEST(test_queue_without_iostats_is_timed)
{
	const struct loop *loop = loop_new(DISK_SIZE);
	const char *throttle = format_text("/sys/block/%s/queue/wbt_lat_usec", loop->name);
	struct process *probed;
	uint64_t elapsed_ns;

	set_queue_attribute(loop, "scheduler", "none");
	read_blocks(loop, 200);
	set_queue_attribute(loop, "iostats", "0");
	if (access(throttle, F_OK) == 0)
		write_file(throttle, "0");
	probed = start_block_probe();
	elapsed_ns = read_blocks(loop, 200);
	daemon_stop(probed);
	assert_requests(probed, loop, "read", 200);
	assert_in_range(get_total_ns(probed, "block_* type=histogram device=%s", loop->name), 1,
			elapsed_ns);
}

ROOT_TEST(test_discards_and_errors_are_labelled)
{
	struct process *probed = start_block_probe();
	const int backing = create_memory_file();
	const struct loop *loop = loop_new_from_fd(backing);
	const int disk = open_disk(loop, O_DIRECT);

	MUST(ioctl(disk, BLKDISCARD, (uint64_t[]){ 0, 16 * BLOCK }));
	MUST(fcntl(backing, F_ADD_SEALS, F_SEAL_WRITE));
	for (int i = 0; i < 3; i++)
		assert_int_equal(pwrite(disk, buffer, BLOCK, 0), -1);
	daemon_stop(probed);
	assert_int_equal(count_requests(probed, loop, "discard"), 1);
	assert_int_equal(get_total(probed, "block_errors device=%s op=write", loop->name), 3);
	assert_int_equal(get_total(probed, "block_errors device=%s", loop->name), 3);
}

/*
 * A write that blocks in the driver, because the backing file's lock is held across a page fault.
 */
struct stuck_write {
	int backing, disk;
	struct process *holder, *writer;
};

static void hold_backing_file(void *context)
{
	const struct stuck_write *const stuck = context;
	const size_t size = (size_t)getpagesize();
	void *const page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const int faults = (int)MUST(syscall(SYS_userfaultfd, O_NONBLOCK));

	MUST(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	MUST(ioctl(faults, UFFDIO_REGISTER,
		   &(struct uffdio_register){ { (uintptr_t)page, size },
					      UFFDIO_REGISTER_MODE_MISSING }));
	MUST(pwrite(stuck->backing, page, 1, 0));
}

static void write_one_block(void *context)
{
	write_blocks(((const struct stuck_write *)context)->disk, 1);
}

static const struct loop *start_stuck_write(struct stuck_write *stuck)
{
	const struct loop *const loop = loop_new_from_fd(stuck->backing = create_memory_file());

	stuck->disk = open_disk(loop, O_DIRECT);
	stuck->writer = workload_start(write_one_block, stuck);
	stuck->holder = workload_start(hold_backing_file, stuck);
	workload_release(stuck->holder);
	wait_for_sleep_in(stuck->holder, "userfault");
	workload_release(stuck->writer);
	wait_until(parse_number_after(read_file(format_text("/sys/block/%s/inflight", loop->name)),
				      "", 1));
	return loop;
}

static void finish_write(const struct stuck_write *stuck)
{
	process_kill(stuck->holder, SIGKILL);
	assert_int_equal(process_wait(stuck->writer)->status, 0);
}

static size_t count_intervals(struct process *probed)
{
	return json_array_size(get_records(probed, "memory source=probed"));
}

ROOT_TEST(test_request_spanning_intervals_is_timed_in_full)
{
	struct process *const probed = start_block_probe();
	struct stuck_write stuck;
	const struct loop *const loop = start_stuck_write(&stuck);
	const size_t before = count_intervals(probed);
	const uint64_t start_ns = get_time_ns();
	uint64_t held;

	wait_until(count_intervals(probed) >= before + 4);
	held = get_time_ns() - start_ns;
	finish_write(&stuck);
	daemon_stop(probed);
	assert_int_equal(count_requests(probed, loop, "write"), 1);
	assert_true(get_total_ns(probed, "block_latency device=%s op=write", loop->name) >= held);
}

ROOT_TEST(test_hung_write_is_reported_while_in_flight)
{
	struct process *const probed =
		daemon_start(WITH_PROBES("block = { slower_than = '200ms'; };"));
	struct stuck_write stuck;
	const struct loop *const loop = start_stuck_write(&stuck);
	const char *const selector =
		format_text("block_in_flight_slow device=%s op=write", loop->name);

	wait_until(get_total(probed, "%s", selector) >= 3);
	assert_int_equal(get_last_value(probed, selector), 1);
	assert_int_equal(count_events(probed, "%s", selector), 1);
	assert_true(get_total(probed, "%s type=event", selector) > 200 * MS);
	assert_int_equal(count_requests(probed, loop, "write"), 0);
	finish_write(&stuck);
	wait_until(get_last_value(probed, selector) == 0);
	daemon_stop(probed);
	assert_int_equal(count_events(probed, "%s", selector), 1);
	assert_int_equal(count_requests(probed, loop, "write"), 1);
}

/* tmpfs cannot zero a range, so the loop device rejects the request and the kernel writes zeros. */
ROOT_TEST(test_unsupported_operation_is_not_an_error)
{
	struct process *const probed = start_block_probe();
	const struct loop *const loop = loop_new_from_fd(create_memory_file());

	MUST(ioctl(open_disk(loop, O_DIRECT), BLKZEROOUT, (uint64_t[]){ 0, 16 * BLOCK }));
	daemon_stop(probed);
	assert_int_equal(count_requests(probed, loop, "write_zeroes"), 1);
	assert_int_equal(get_total(probed, "block_bytes device=%s op=write", loop->name),
			 16 * BLOCK);
	assert_int_equal(get_total(probed, "block_errors device=%s", loop->name), 0);
}

struct slot {
	int map;
	uint32_t index;
	struct inflight_request entry;
};

static int open_inflight_table(const struct process *probed)
{
	struct bpf_object_set *const held = allocate_zeroed(sizeof(*held));

	object_set_add_process(held, probed);
	for (size_t i = 0; i < held->count; i++) {
		struct bpf_map_info info = { 0 };
		int map;

		if (!held->all[i].is_map)
			continue;
		map = defer_close(bpf_map_get_fd_by_id(held->all[i].id));
		MUST(bpf_obj_get_info_by_fd(map, &info, &(uint32_t){ sizeof(info) }));
		if (!strcmp(info.name, "inflight_table"))
			return map;
	}
	fail_test("the daemon has no map of inflight_table");
}

/* Returns false while another disk also has a request in flight. */
static bool find_only_request(struct slot *slot, uint64_t issued_since)
{
	static struct inflight_request inflight_table[INFLIGHT_SLOTS];
	static uint32_t keys[INFLIGHT_SLOTS];
	uint32_t count = INFLIGHT_SLOTS, found = 0;

	bpf_map_lookup_batch(slot->map, NULL, &(uint32_t){ 0 }, keys, inflight_table, &count, NULL);
	assert_int_equal(count, INFLIGHT_SLOTS);
	for (uint32_t i = 0; i < INFLIGHT_SLOTS; i++) {
		if (inflight_table[i].header.key && inflight_table[i].issued >= issued_since) {
			*slot = (struct slot){ slot->map, keys[i], inflight_table[i] };
			found++;
		}
	}
	return found == 1;
}

/* Simulates a skipped completion program by restoring the map entry that the completion removed. */
static struct slot simulate_missed_completion(const struct process *probed)
{
	struct slot slot = { open_inflight_table(probed) };
	struct stuck_write stuck;
	const uint64_t start_ns = get_time_ns();

	start_stuck_write(&stuck);
	wait_until(find_only_request(&slot, start_ns));
	finish_write(&stuck);
	MUST(bpf_map_update_elem(slot.map, &slot.index, &slot.entry, BPF_ANY));
	return slot;
}

static bool is_slot_occupied(const struct slot *slot)
{
	struct inflight_request entry;

	MUST(bpf_map_lookup_elem(slot->map, &slot->index, &entry));
	return entry.header.key == slot->entry.header.key;
}

ROOT_TEST(test_missed_completion_on_idle_disk_is_counted)
{
	struct process *const probed = start_block_probe();
	const struct slot slot = simulate_missed_completion(probed);

	wait_until(!is_slot_occupied(&slot) && count_unmatched(probed));
	daemon_stop(probed);
}

ROOT_TEST(test_missed_completion_before_shutdown_is_counted)
{
	struct process *const probed = daemon_start("interval = '1h'; sinks = { " JSON_SINK
						    " }; probes = { block = { }; };");
	const struct slot slot = simulate_missed_completion(probed);

	daemon_stop(probed);
	assert_false(is_slot_occupied(&slot));
	assert_true(count_unmatched(probed));
}
