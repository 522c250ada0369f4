// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tests of the block probe on requeues, medium errors and passthrough commands, with the VM's
 * scsi_debug disk.
 */
#include "../../harness/harness.h"

#include <scsi/scsi.h>
#include <scsi/sg.h>
#include <sys/ioctl.h>

#define DRIVER "/sys/bus/pseudo/drivers/scsi_debug/"
#define SIZE (32 << 10)
#define REQUESTS 20

/* Bits of the driver's `opts`. */
enum fault {
	FAULT_MEDIUM = 0x2, /* at BAD_SECTOR */
	FAULT_SHORT_TRANSFER = 0x100,
};

#define BAD_SECTOR 0x1234L

static _Alignas(4096) char buffer[SIZE];

static int open_disk(void)
{
	int disk;

	require_vm();
	wait_until((disk = open("/dev/sda", O_RDONLY | O_DIRECT | O_CLOEXEC)) >= 0);
	return defer_close(disk);
}

static void inject_fault(enum fault fault, unsigned int every_nth)
{
	write_file(DRIVER "opts", "%u", fault);
	write_file(DRIVER "every_nth", "%u", every_nth);
}

/* Returns the kernel's count of commands sent to the disk. */
static uint64_t read_command_count(void)
{
	return strtoull(read_file("/sys/block/sda/device/iorequest_cnt"), NULL, 16);
}

/* The kernel completes the transferred half, and requeues the request for the remainder. */
ROOT_TEST(test_partially_completed_request_counts_once)
{
	const int disk = open_disk();
	struct process *const probed = daemon_start(WITH_PROBES("block = { };"));
	const uint64_t before = read_command_count(), start_ns = get_time_ns();
	uint64_t elapsed_ns, requeues;

	inject_fault(FAULT_SHORT_TRANSFER, 2);
	for (int i = 0; i < REQUESTS; i++)
		assert_int_equal(pread(disk, buffer, SIZE, 0), SIZE);
	elapsed_ns = get_time_ns() - start_ns;
	requeues = read_command_count() - before - REQUESTS;
	daemon_stop(probed);
	assert_true(requeues >= REQUESTS / 2);
	assert_int_equal(get_total(probed, "block_requeues device=sda op=read"), requeues);
	assert_int_equal(get_total(probed, "block_latency device=sda op=read"), REQUESTS);
	assert_int_equal(get_total(probed, "block_queue device=sda op=read"), REQUESTS);
	assert_int_equal(get_total(probed, "block_bytes device=sda op=read"), REQUESTS * SIZE);
	assert_in_range(get_total_ns(probed, "block_* type=histogram device=sda"), 1, elapsed_ns);
	assert_int_equal(get_total(probed, "block_errors") + get_total(probed, "lost"), 0);
}

ROOT_TEST(test_bad_sector_read_counts_one_error)
{
	const int disk = open_disk();
	struct process *const probed = daemon_start(WITH_PROBES("block = { };"));

	inject_fault(FAULT_MEDIUM, 0);
	assert_int_equal(pread(disk, buffer, 4096, BAD_SECTOR * 512), -1);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "block_errors device=sda op=read"), 1);
	assert_int_equal(get_total(probed, "block_latency device=sda op=read"), 1);
	assert_int_equal(get_total(probed, "block_bytes") + get_total(probed, "lost"), 0);
}

static void send_command(int disk, unsigned char code, unsigned char reply_size)
{
	unsigned char command[6] = { code, [4] = reply_size };
	struct sg_io_hdr io = {
		.interface_id = 'S',
		.dxfer_direction = reply_size ? SG_DXFER_FROM_DEV : SG_DXFER_NONE,
		.cmd_len = sizeof(command),
		.cmdp = command,
		.dxfer_len = reply_size,
		.dxferp = buffer,
	};

	MUST(ioctl(disk, SG_IO, &io));
	assert_int_equal(io.info & SG_INFO_OK_MASK, SG_INFO_OK);
}

ROOT_TEST(test_commands_with_and_without_data_are_passthrough)
{
	const int disk = open_disk();
	struct process *const probed = daemon_start(WITH_PROBES("block = { };"));

	inject_fault(0, 0);
	for (int i = 0; i < REQUESTS; i++) {
		send_command(disk, TEST_UNIT_READY, 0);
		send_command(disk, INQUIRY, 36);
	}
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "block_latency device=sda op=passthrough"),
			 2 * REQUESTS);
	assert_int_equal(get_total(probed, "block_latency"), 2 * REQUESTS);
	assert_int_equal(get_total(probed, "block_bytes device=sda op=passthrough"), 36 * REQUESTS);
	assert_int_equal(get_total(probed, "block_errors") + get_total(probed, "lost"), 0);
}
