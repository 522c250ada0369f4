/* SPDX-License-Identifier: BSD-2-Clause */
/* The streamed response to one request for /metrics. */
#ifndef PROMETHEUS_SCRAPE_H
#define PROMETHEUS_SCRAPE_H

#include "model.h"
#include "scrapers.h"

/* Queues the response, and takes ownership of `totals`. `classic` and `scrapers` must outlive it.
 */
enum MHD_Result scrape_respond(struct MHD_Connection *connection, const struct probed_batch *totals,
			       const struct classic_edges *classic, struct scraper_table *scrapers);

#endif
