/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BPF_BLOCK_BLOCK_H
#define BPF_BLOCK_BLOCK_H

#include <probed/types.h>

enum block_metric {
	BLOCK_LATENCY,
	BLOCK_QUEUE,
	BLOCK_BYTES,
	BLOCK_ERRORS,
	BLOCK_REQUEUES,
	BLOCK_IN_FLIGHT_SLOW,
};

/*
 * The label words are the disk's name, then the operation. A name stays valid after disk removal.
 */
#define BLOCK_NAME_WORDS 4

enum block_op {
	BLOCK_READ,
	BLOCK_WRITE,
	BLOCK_FLUSH,
	BLOCK_DISCARD,
	BLOCK_SECURE_ERASE,
	BLOCK_WRITE_ZEROES,
	BLOCK_ZONE_APPEND,
	BLOCK_PASSTHROUGH,
	BLOCK_MANAGEMENT,
};

#define INFLIGHT_BITS 15
#define INFLIGHT_SLOTS PROBED_TABLE_SLOTS(INFLIGHT_BITS)

enum request_flag {
	REQUEST_FAILED = 1 << 0,    /* an earlier partial completion failed */
	REQUEST_SEEN_IDLE = 1 << 1, /* a sweep found the request idle */
};

/* A request that has been issued to the driver and not completed. */
struct inflight_request {
	struct probed_slot header;
	__u64 issued;
	__u32 flags;
	__u32 unused; /* written only to prefetch the slot */
};

#endif
