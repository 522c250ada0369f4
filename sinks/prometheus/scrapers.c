// SPDX-License-Identifier: BSD-2-Clause
#include "scrapers.h"

#include "server.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

/* Prometheus sends this header with every scrape. A client such as curl does not. */
#define TIMEOUT_HEADER "X-Prometheus-Scrape-Timeout-Seconds"

static uint64_t hash_address(struct MHD_Connection *connection)
{
	const struct sockaddr *const address =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;

	if (address && address->sa_family == AF_INET)
		return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	if (address && address->sa_family == AF_INET6)
		return crc32(0, ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr,
			     sizeof(struct in6_addr));
	return 0;
}

uint64_t scraper_get_key(struct MHD_Connection *connection)
{
	static const char *const names[] = { TIMEOUT_HEADER, MHD_HTTP_HEADER_USER_AGENT,
					     MHD_HTTP_HEADER_ACCEPT };
	uint64_t hash = 0;

	if (!MHD_lookup_connection_value(connection, MHD_HEADER_KIND, TIMEOUT_HEADER))
		return 0;
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		const char *const value = server_get_header(connection, names[i]);

		hash = crc32(hash, (const Bytef *)value, strlen(value) + 1);
	}
	return hash_address(connection) << 32 | hash | 1;
}

/* Returns the entry of `key`, or else the least recently used entry. */
static struct scraper *find_entry(struct scraper_table *table, uint64_t key)
{
	struct scraper *oldest = table->entries;

	for (struct scraper *entry = table->entries; entry < table->entries + MAX_SCRAPERS;
	     entry++) {
		if (entry->key == key)
			return entry;
		if (entry->scraped_at < oldest->scraped_at)
			oldest = entry;
	}
	return oldest;
}

uint64_t scraper_get_last_series_id(struct scraper_table *table, uint64_t key)
{
	const struct scraper *const entry = find_entry(table, key);

	return key && entry->key == key ? entry->last_series_id : UINT64_MAX;
}

void scraper_record_scrape(struct scraper_table *table, uint64_t key,
			   const struct probed_batch *batch)
{
	struct scraper *const entry = find_entry(table, key);

	if (!key)
		return;
	if (entry->key != key)
		*entry = (struct scraper){ key };
	entry->scraped_at = probed_now();
	for (size_t i = 0; i < batch->count; i++)
		entry->last_series_id = MAX(entry->last_series_id, batch->records[i]->series->id);
}
