// SPDX-License-Identifier: BSD-2-Clause
#include "scrape.h"

#include "accept.h"
#include "exposition.h"
#include "server.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#define BLOCK_SIZE ((size_t)128 * 1024)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

/* A scrape owns `totals`, so the response is consistent regardless of its duration. */
struct scrape {
	const struct probed_batch *totals;
	const struct exposition_format *format;
	struct exposition exposition;
	struct scraper_table *scrapers;
	uint64_t scraper_key;
	struct probed_text chunk;
	bool is_compressed;
	z_stream stream; /* `next_in` and `next_out` are also used without compression */
};

/* Encodes the next records if `chunk` has been consumed. Returns false after the last record. */
static bool refill_input(struct scrape *scrape)
{
	while (!scrape->stream.avail_in && scrape->exposition.next < scrape->exposition.count) {
		probed_text_truncate(&scrape->chunk, 0);
		scrape->format->append(&scrape->exposition, &scrape->chunk);
		scrape->stream.next_in = (Bytef *)scrape->chunk.data;
		scrape->stream.avail_in = scrape->chunk.length;
	}
	return scrape->stream.avail_in;
}

static void copy_input(z_stream *stream)
{
	const size_t size = MIN(stream->avail_in, stream->avail_out);

	stream->next_out = mempcpy(stream->next_out, stream->next_in, size);
	stream->next_in += size;
	stream->avail_in -= size;
	stream->avail_out -= size;
}

static ssize_t read_scrape(void *context, uint64_t offset, char *buffer, size_t capacity)
{
	struct scrape *const scrape = context;
	z_stream *const stream = &scrape->stream;

	stream->next_out = (Bytef *)buffer;
	stream->avail_out = capacity;
	while (stream->avail_out && refill_input(scrape)) {
		if (scrape->is_compressed)
			deflate(stream, Z_NO_FLUSH);
		else
			copy_input(stream);
	}
	if (scrape->is_compressed && stream->avail_out)
		deflate(stream, Z_FINISH);
	if (stream->avail_out < capacity)
		return (ssize_t)(capacity - stream->avail_out);
	scraper_record_scrape(scrape->scrapers, scrape->scraper_key, scrape->totals);
	return MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_scrape(void *context)
{
	struct scrape *const scrape = context;

	if (scrape->is_compressed)
		deflateEnd(&scrape->stream);
	exposition_free(&scrape->exposition);
	probed_text_free(&scrape->chunk);
	probed_batch_release(scrape->totals);
	free(scrape);
}

enum MHD_Result scrape_respond(struct MHD_Connection *connection, const struct probed_batch *totals,
			       const struct classic_edges *classic, struct scraper_table *scrapers)
{
	const struct exposition_format *const format =
		is_protobuf_preferred(server_get_header(connection, MHD_HTTP_HEADER_ACCEPT))
			? &exposition_protobuf
			: &exposition_text;
	struct scrape *const scrape = probed_allocate(1, sizeof(*scrape));
	struct MHD_Response *response;

	*scrape = (struct scrape){ totals, format, .scrapers = scrapers,
				   .scraper_key = scraper_get_key(connection) };
	scrape->is_compressed =
		is_gzip_accepted(server_get_header(connection, MHD_HTTP_HEADER_ACCEPT_ENCODING)) &&
		deflateInit2(&scrape->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
			     GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK;
	exposition_init(&scrape->exposition, totals, classic);
	exposition_zero_new_series(&scrape->exposition,
				   scraper_get_last_series_id(scrapers, scrape->scraper_key));
	response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_SIZE, read_scrape,
						     scrape, free_scrape);
	if (!response)
		free_scrape(scrape);
	else if (scrape->is_compressed)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
	return server_send(connection, MHD_HTTP_OK, format->content_type, response);
}
