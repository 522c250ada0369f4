// SPDX-License-Identifier: BSD-2-Clause
#include "lines.h"
#include "name.h"

#include <errno.h>
#include <probed/net.h>
#include <sys/utsname.h>

struct statsd {
	struct probed_client client;
	const char *prefix;
	uint64_t packet_size;
	struct statsd_format format;
};

static int expand_prefix(struct probed_instance *self, struct probed_text *expanded)
{
	const struct statsd *const statsd = probed_state(self);
	struct utsname system;

	uname(&system);
	if (statsd_expand_prefix(expanded, statsd->prefix, system.nodename))
		return 0;
	return probed_fail(self, -EINVAL,
			   "prefix: expected letters, digits, '-', '_' and {host}, between dots");
}

static int statsd_check(struct probed_instance *self)
{
	struct probed_text expanded = { 0 };
	const int error = expand_prefix(self, &expanded);

	probed_text_free(&expanded);
	return error;
}

static void encode_record(struct probed_instance *self, const struct probed_record *record,
			  struct probed_text *text)
{
	struct statsd *const statsd = probed_state(self);

	statsd_format_record(&statsd->format, record, text);
}

static int statsd_open(struct probed_instance *self)
{
	struct statsd *const statsd = probed_state(self);
	const struct probed_peer_spec server = {
		.address = statsd->client.address,
		.transport = PROBED_UDP,
		.packet_size = statsd->packet_size,
		.encode = encode_record,
	};
	const int error = expand_prefix(self, &statsd->format.prefix);

	return error ?: probed_peer_open(self, &server, &statsd->client.peer);
}

static void statsd_close(struct probed_instance *self)
{
	struct statsd *const statsd = probed_state(self);

	probed_client_close(self);
	statsd_format_free(&statsd->format);
}

static const struct probed_option options[] = {
	{
		.name = "address",
		.help = "The server; a bare host:port is UDP.",
		.type = PROBED_OPTION_ADDRESS,
		.fallback = "127.0.0.1:8125",
		.field = PROBED_FIELD(struct statsd, client.address),
	},
	{
		.name = "prefix",
		.help = "What every name starts with; {host} stands for the host's name.",
		.type = PROBED_OPTION_STRING,
		.fallback = "probed",
		.field = PROBED_FIELD(struct statsd, prefix),
	},
	{
		.name = "tags",
		.help = "Send labels as tags in this dialect, not as part of the name.",
		.type = PROBED_OPTION_CHOICE,
		.choices = PROBED_NAMES("none", "dogstatsd", "influx", "graphite"),
		.fallback = "none",
		.field = PROBED_FIELD(struct statsd, format.tags),
	},
	{
		.name = "buckets",
		.help = "Also send a counter for each bucket; these add up across hosts.",
		.type = PROBED_OPTION_BOOL,
		.field = PROBED_FIELD(struct statsd, format.buckets),
	},
	{
		.name = "distributions",
		.help = "Also send histograms as weighted distributions, for Datadog only.",
		.type = PROBED_OPTION_BOOL,
		.field = PROBED_FIELD(struct statsd, format.distributions),
	},
	{
		.name = "packet_size",
		.help = "The most bytes in a datagram.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "1432",
		.min = 512,
		.max = 65000,
		.field = PROBED_FIELD(struct statsd, packet_size),
	},
	{ 0 },
};

PROBED_SINK("statsd", .summary = "Sends metrics to a statsd server", .types = PROBED_METRIC_TYPES,
	    .state_size = sizeof(struct statsd), .options = options, .check = statsd_check,
	    .open = statsd_open, .write = probed_client_write, .close = statsd_close);
