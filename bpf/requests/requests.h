/* SPDX-License-Identifier: BSD-2-Clause */
/* Definitions that the requests BPF program and plugin share. */
#ifndef BPF_REQUESTS_REQUESTS_H
#define BPF_REQUESTS_REQUESTS_H

#include <linux/types.h>

enum requests_metric {
	REQUEST_LATENCY,
	REQUEST_QUEUE,
	DOWNSTREAM_LATENCY,
	REQUEST_UNTIMED,
	REQUEST_IN_FLIGHT_SLOW,
};

enum untimed_reason {
	UNTIMED_NONE,
	UNTIMED_PIPELINED,   /* it overlapped another exchange */
	UNTIMED_MULTIPLEXED, /* its connection has shown that it does not alternate */
	UNTIMED_STREAMING,   /* the request or the reply paused between two parts */
	UNTIMED_NO_REPLY,
	UNTIMED_UNSOLICITED, /* reply data with no request, such as a greeting */
};

/* Constant at load time. */
struct requests_settings {
	__u64 tick_ns; /* the length of a jiffy */
	__u32 table_bits;
};

/* The parameters of one sweep over the connection table. */
struct requests_sweep {
	__u64 is_last;
};

#endif
