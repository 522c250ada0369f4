// SPDX-License-Identifier: BSD-2-Clause
#include "block/block.h"

#include <probed/plugin.h>

static const char *const operations[] = {
	[BLOCK_READ] = "read",
	[BLOCK_WRITE] = "write",
	[BLOCK_FLUSH] = "flush",
	[BLOCK_DISCARD] = "discard",
	[BLOCK_SECURE_ERASE] = "secure_erase",
	[BLOCK_WRITE_ZEROES] = "write_zeroes",
	[BLOCK_ZONE_APPEND] = "zone_append",
	[BLOCK_PASSTHROUGH] = "passthrough",
	[BLOCK_MANAGEMENT] = "management",
	NULL,
};

static const struct probed_label_spec labels[] = {
	{ "device", PROBED_LABEL_TEXT, .size = BLOCK_NAME_WORDS * sizeof(uint64_t) },
	{ "op", PROBED_LABEL_NAME, .word = BLOCK_NAME_WORDS, .names = operations },
	{ 0 },
};

#define PER_DEVICE .flags = PROBED_METRIC_TRANSIENT, .labels = labels

static const struct probed_metric metrics[] = {
	[BLOCK_LATENCY] = {
		.name = "block_latency",
		.help = "Time from a request's issue to the driver until its completion.",
		.type = PROBED_HISTOGRAM,
		PER_DEVICE,
	},
	[BLOCK_QUEUE] = {
		.name = "block_queue",
		.help = "Time that a request waited in the kernel before its issue.",
		.type = PROBED_HISTOGRAM,
		PER_DEVICE,
	},
	[BLOCK_BYTES] = {
		.name = "block_bytes",
		.help = "Bytes completed without error.",
		.type = PROBED_COUNTER,
		.unit = "bytes",
		PER_DEVICE,
	},
	[BLOCK_ERRORS] = {
		.name = "block_errors",
		.help = "Requests that failed, in whole or in part. An unsupported operation is no failure.",
		.type = PROBED_COUNTER,
		PER_DEVICE,
	},
	[BLOCK_REQUEUES] = {
		.name = "block_requeues",
		.help = "Requests that the driver handed back, to be issued again.",
		.type = PROBED_COUNTER,
		PER_DEVICE,
	},
	[BLOCK_IN_FLIGHT_SLOW] = {
		.name = "block_in_flight_slow",
		.help = "Requests that the driver has not completed after slower_than.",
		.type = PROBED_GAUGE,
		.scan = "block_scan",
		PER_DEVICE,
	},
	{ 0 },
};

/* A missed completion is counted by the second sweep that finds it. */
static void block_collect(struct probed_instance *self)
{
	probed_scan(self, "block_sweep", NULL, NULL);
	if (probed_is_ending(self))
		probed_scan(self, "block_sweep", NULL, NULL);
}

PROBED_PROBE("block", .summary = "How long disks take, by device and operation",
	     .flags = PROBED_PER_CGROUP, .metrics = metrics, .collect = block_collect);
