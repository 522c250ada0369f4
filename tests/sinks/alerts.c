// SPDX-License-Identifier: BSD-2-Clause
/* The shipped config and alert rules, against a real Prometheus. */
#include "prometheus_server.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define BLOCK_SIZE_BYTES 4096
#define FAILED_WRITE_COUNT 5

static _Alignas(BLOCK_SIZE_BYTES) char block[BLOCK_SIZE_BYTES];

/* Only the addresses differ from etc/probed.conf. */
static struct process *start_shipped_config(int port)
{
	const char *const path = get_temp_path("shipped.conf"), *const log = get_temp_path("log");

	serve_path(SOCK_DGRAM, log);
	write_file(
		path, "%s",
		get_stdout(run_command(
			"sed", format_text("s|:9769\"|:%d\"|; s|\"/dev/log\"|\"%s\"|", port, log),
			get_source_path("etc/probed.conf"))));
	return daemon_launch((struct launch){ 0 }, path);
}

ROOT_TEST(test_disk_errors_alert_fires_on_first_failed_writes_only)
{
	const int port = find_free_port();
	const int backing = defer_close(memfd_create("disk", MFD_CLOEXEC | MFD_ALLOW_SEALING));
	const int server = start_prometheus("", format_text("'127.0.0.1:%d'", port));
	struct process *const probed = start_shipped_config(port);
	const struct loop *loop;
	const char *device;
	int disk;

	MUST(ftruncate(backing, 1 << 20));
	loop = loop_new_from_fd(backing);
	device = format_text("device='%s'", loop->name);
	disk = defer_close(open(loop->path, O_WRONLY | O_DIRECT | O_CLOEXEC));
	MUST(ioctl(disk, BLKZEROOUT, (uint64_t[]){ 0, BLOCK_SIZE_BYTES }));
	wait_until(
		query_value(
			server,
			format_text("count_over_time(probed_block_bytes_total{%s, op='write'}[1m])",
				    device)) >= 3);
	assert_true(query_value(server, format_text("count(ALERTS{%s}) or vector(0)", device)) ==
		    0);

	MUST(fcntl(backing, F_ADD_SEALS, F_SEAL_WRITE));
	for (int i = 0; i < FAILED_WRITE_COUNT; i++)
		assert_int_equal(pwrite(disk, block, sizeof(block), 0), -1);
	wait_until(
		query_value(server,
			    format_text("ALERTS{alertname='DiskErrors', alertstate='firing', %s}",
					device)) == 1);
	assert_true(query_value(server, format_text("increase(probed_block_errors_total{%s}[15m])",
						    device)) >= FAILED_WRITE_COUNT);
	daemon_stop(probed);
}
