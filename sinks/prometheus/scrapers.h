/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tracks which series each Prometheus server has scraped. increase() ignores a series' first
 * sample, so a server is sent 0 for a series that is new to it, and the total from its next scrape
 * on.
 */
#ifndef PROMETHEUS_SCRAPERS_H
#define PROMETHEUS_SCRAPERS_H

#include <microhttpd.h>
#include <probed/plugin.h>

#define MAX_SCRAPERS 32

/* Zero-initialize this struct before use. When it is full, the least recent scraper is evicted. */
struct scraper_table {
	struct scraper {
		uint64_t key;
		uint64_t last_series_id; /* ids increase, so any higher id is new to this scraper */
		uint64_t scraped_at;
	} entries[MAX_SCRAPERS];
};

/* Returns a hash of the client's address and headers, or 0 if it is not a Prometheus server. */
uint64_t scraper_get_key(struct MHD_Connection *connection);

/* Returns the highest series id that `key` has been sent, or UINT64_MAX if `key` is unknown. */
uint64_t scraper_get_last_series_id(struct scraper_table *table, uint64_t key);

/* Records that `key` has been sent all of `batch`. Does nothing if `key` is 0. */
void scraper_record_scrape(struct scraper_table *table, uint64_t key,
			   const struct probed_batch *batch);

#endif
