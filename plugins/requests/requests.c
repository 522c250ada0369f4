// SPDX-License-Identifier: BSD-2-Clause
#include "requests/requests.h"

#include "../common/endpoint.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <probed/types.h>
#include <time.h>

#define MIN_TABLE_BITS 10

struct requests {
	uint64_t max_connections;
};

static const char *const untimed_reasons[] = {
	[UNTIMED_NONE] = "",
	[UNTIMED_PIPELINED] = "pipelined",
	[UNTIMED_MULTIPLEXED] = "multiplexed",
	[UNTIMED_STREAMING] = "streaming",
	[UNTIMED_NO_REPLY] = "no_reply",
	[UNTIMED_UNSOLICITED] = "unsolicited",
	NULL,
};

static void format_client(struct probed_instance *self, const uint64_t *words,
			  struct probed_text *text)
{
	if (decode_endpoint(words).port)
		format_peer(self, words, text);
}

static const struct probed_metric metrics[] = {
	[REQUEST_LATENCY] = {
		.name = "request_latency",
		.help = "Time from the arrival of a request's first byte until the reply's last byte was sent.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LISTENER_LABEL,
					{ "client", PROBED_LABEL_CUSTOM, ENDPOINT_WORDS,
					  .format = format_client, .events_only = true }),
	},
	[REQUEST_QUEUE] = {
		.name = "request_queue",
		.help = "Time from a request's arrival until its first read, including the accept queue.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_TRANSIENT | PROBED_METRIC_NO_OUTLIERS,
		.labels = PROBED_LABELS(LISTENER_LABEL),
	},
	[DOWNSTREAM_LATENCY] = {
		.name = "downstream_latency",
		.help = "Time from a call's first write until the last part of its reply arrived.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(PEER_LABEL),
	},
	[REQUEST_UNTIMED] = {
		.name = "request_untimed",
		.help = "Exchanges that were not a request followed by its reply.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LISTENER_LABEL, PEER_LABEL,
					{ "reason", PROBED_LABEL_NAME, ENDPOINT_WORDS,
					  .names = untimed_reasons }),
	},
	[REQUEST_IN_FLIGHT_SLOW] = {
		.name = "request_in_flight_slow",
		.help = "Requests that are still unanswered after slower_than.",
		.type = PROBED_GAUGE,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LISTENER_LABEL),
		.scan = "requests_scan",
	},
	{ 0 },
};

static const struct probed_option options[] = {
	PROBED_PORTS_OPTION,
	{
		.name = "max_connections",
		.help = "The number of open sockets to track, rounded up to a power of two.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "65536",
		.min = 1,
		.max = 1 << 22,
		.field = PROBED_FIELD(struct requests, max_connections),
	},
	{ 0 },
};

static struct requests_settings make_settings(const struct requests *requests)
{
	struct requests_settings settings = { .table_bits = MIN_TABLE_BITS };
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	settings.tick_ns = tick.tv_nsec;
	while (1ULL << settings.table_bits < requests->max_connections)
		settings.table_bits++;
	return settings;
}

static int requests_open(struct probed_instance *self)
{
	const struct requests_settings settings = make_settings(probed_state(self));
	struct bpf_map *const constants = probed_find_map(self, ".rodata.requests");
	struct bpf_map *const connections = probed_find_map(self, "connections");

	if (libbpf_find_vmlinux_btf_id("sock_send_length", BPF_TRACE_RAW_TP) <= 0)
		return probed_fail(
			self, -EOPNOTSUPP,
			"this kernel has no sock_send_length tracepoint; use Linux 6.6 or later");
	if (!constants || !connections)
		return -ENOENT;
	return bpf_map__set_initial_value(constants, &settings, sizeof(settings))
		       ?: bpf_map__set_max_entries(connections,
						   PROBED_TABLE_SLOTS(settings.table_bits));
}

static void requests_collect(struct probed_instance *self)
{
	probed_scan(self, "requests_sweep", "sweep",
		    &(struct requests_sweep){ .is_last = probed_is_ending(self) });
}

PROBED_PROBE("requests", .summary = "How long a server's requests and downstream calls take",
	     .flags = PROBED_PER_TASK, .state_size = sizeof(struct requests), .options = options,
	     .metrics = metrics, .open = requests_open, .collect = requests_collect);
