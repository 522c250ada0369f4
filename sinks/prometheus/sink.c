// SPDX-License-Identifier: BSD-2-Clause
/* Serves the current totals, which are read and encoded only when scraped. */
#include "scrape.h"
#include "server.h"

#include <errno.h>
#include <string.h>

struct prometheus {
	struct server server;
	uint64_t buckets_per_doubling;
	struct classic_edges classic;
	struct scraper_table scrapers;
};

static enum MHD_Result handle_request(struct probed_instance *self,
				      struct MHD_Connection *connection, const char *path)
{
	struct prometheus *const sink = probed_state(self);
	const struct probed_batch *totals;

	if (strcmp(path, "/metrics") != 0)
		return server_send_text(connection, MHD_HTTP_NOT_FOUND,
					"The metrics are at /metrics.\n");
	totals = probed_get_totals(self);
	if (!totals)
		return server_send_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
					"The daemon's main thread did not respond in time.\n");
	return scrape_respond(connection, totals, &sink->classic, &sink->scrapers);
}

static int prometheus_check(struct probed_instance *self)
{
	const struct prometheus *const sink = probed_state(self);

	if (PROBED_BUCKETS_PER_DOUBLING % sink->buckets_per_doubling)
		return probed_fail(self, -EINVAL, "buckets_per_doubling: expected 1, 2, 4 or 8");
	return 0;
}

static int prometheus_open(struct probed_instance *self)
{
	struct prometheus *const sink = probed_state(self);

	classic_edges_init(&sink->classic, sink->buckets_per_doubling);
	sink->server.handle_request = handle_request;
	return server_open(&sink->server, self);
}

static ssize_t prometheus_write(struct probed_instance *self, const struct probed_batch *batch)
{
	struct prometheus *const sink = probed_state(self);

	/* The first batch arrives once the configuration is accepted. */
	server_start(&sink->server);
	return (ssize_t)batch->count;
}

static void prometheus_finish(struct probed_instance *self)
{
	struct prometheus *const sink = probed_state(self);

	server_drain(&sink->server);
}

static void prometheus_close(struct probed_instance *self)
{
	struct prometheus *const sink = probed_state(self);

	server_close(&sink->server);
}

static const struct probed_option options[] = {
	{
		.name = "address",
		.help = "Where to serve /metrics.",
		.type = PROBED_OPTION_LISTEN,
		.fallback = "127.0.0.1:9769",
		.field = PROBED_FIELD(struct prometheus, server.address),
	},
	{
		.name = "buckets_per_doubling",
		.help = "How fine classic histograms are: 1, 2, 4 or 8. Native ones always have 8.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "4",
		.min = 1,
		.max = PROBED_BUCKETS_PER_DOUBLING,
		.field = PROBED_FIELD(struct prometheus, buckets_per_doubling),
	},
	{
		.name = "max_connections",
		.help = "How many may be open; one more displaces the oldest.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "16",
		.min = 1,
		.max = 256,
		.field = PROBED_FIELD(struct prometheus, server.max_connections),
	},
	{
		.name = "timeout",
		.help = "How long a connection may last, request and response together.",
		.type = PROBED_OPTION_DURATION,
		.fallback = "30s",
		.min = 100 * PROBED_MS,
		.max = 600 * PROBED_SECOND,
		.field = PROBED_FIELD(struct prometheus, server.timeout_ns),
	},
	{ 0 },
};

PROBED_SINK("prometheus", .summary = "Serves metrics to Prometheus", .flags = PROBED_WANTS_IDLE,
	    .types = PROBED_METRIC_TYPES, .state_size = sizeof(struct prometheus),
	    .options = options, .check = prometheus_check, .open = prometheus_open,
	    .write = prometheus_write, .finish = prometheus_finish, .close = prometheus_close);
