// SPDX-License-Identifier: BSD-2-Clause
#include "tcp/tcp.h"

#include "../common/endpoint.h"

#include <bpf/libbpf.h>
#include <errno.h>

static const struct probed_metric metrics[] = {
	[TCP_CONNECT] = {
		.name = "tcp_connect",
		.help = "Time from a connect's first SYN until the connection is established.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(PEER_LABEL),
	},
	[TCP_RTT] = {
		.name = "tcp_rtt",
		.help = "Smoothed round-trip time, sampled at each acknowledgement of new data.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LISTENER_LABEL, PEER_LABEL),
	},
	[TCP_RETRANSMITS] = {
		.name = "tcp_retransmits",
		.help = "Segments sent again, SYN and SYN-ACK included.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LISTENER_LABEL, PEER_LABEL),
	},
	[TCP_CONNECT_FAILURES] = {
		.name = "tcp_connect_failures",
		.help = "Connects that were refused, timed out, or were closed before they completed.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(PEER_LABEL),
	},
	[TCP_LISTEN_OVERFLOWS] = {
		.name = "tcp_listen_overflows",
		.help = "Handshake segments that a listener dropped, as when its accept queue is full.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LISTENER_LABEL),
	},
	{ 0 },
};

static const struct probed_option options[] = { PROBED_PORTS_OPTION, { 0 } };

static int shrink_map(struct probed_instance *self, const char *name)
{
	struct bpf_map *const map = probed_find_map(self, name);

	return map ? bpf_map__set_max_entries(map, 1) : -ENOENT;
}

static int tcp_open(struct probed_instance *self)
{
	if (probed_needs_owners(self))
		return 0;
	probed_skip_program(self, "tcp_read");
	return shrink_map(self, "scanned_owners") ?: shrink_map(self, "bindings");
}

static int scan_sockets(struct probed_instance *self)
{
	const int error = probed_scan(self, "tcp_scan", NULL, NULL);

	return error ? probed_fail(self, error, "cannot iterate over open sockets: %s",
				   strerror(-error))
		     : 0;
}

static void poll_listeners(struct probed_instance *self)
{
	probed_scan(self, "tcp_poll", NULL, NULL);
}

PROBED_PROBE("tcp", .summary = "Connect time, round-trip time and loss, by listener and peer",
	     .flags = PROBED_PER_TASK, .options = options, .metrics = metrics, .open = tcp_open,
	     .start = scan_sockets, .collect = poll_listeners);
