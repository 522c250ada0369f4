// SPDX-License-Identifier: BSD-2-Clause
/* Sends records over a link, and tracks which were sent so that no record is sent twice. */
#include "base/memory.h"
#include "plugin/instance.h"
#include "sink_runtime/transport/link.h"

#include <errno.h>
#include <string.h>

#define CHUNK_RECORDS 1024
#define CHUNK_BYTES (128UL * 1024)

/* Encoded records awaiting transmission. At most one partial record remains between batches. */
struct chunk {
	struct probed_text text;
	size_t ends[CHUNK_RECORDS];
	size_t count;
	size_t sent; /* bytes of `text` already sent */
	size_t next; /* index of the first record not completely sent */
};

struct probed_peer {
	struct probed_instance *instance;
	char *address;
	size_t packet_size;
	probed_encoder *encode;
	struct link link;
	struct chunk chunk;
	uint64_t unconfirmed_count; /* records sent since the last successful link check */
};

int probed_peer_open(struct probed_instance *self, const struct probed_peer_spec *spec,
		     struct probed_peer **peer)
{
	struct address address;
	const char *const error_message = address_parse(spec->address, spec->transport, &address);

	if (error_message)
		return probed_fail(self, -EINVAL, "%s: %s", spec->address, error_message);
	*peer = allocate(1, sizeof(**peer));
	(*peer)->instance = self;
	(*peer)->address = copy_string(spec->address);
	(*peer)->packet_size = spec->packet_size;
	(*peer)->encode = spec->encode;
	self->uses_network |= address.transport != PROBED_LOCAL;
	link_init(&(*peer)->link, &address);
	return 0;
}

enum probed_transport probed_peer_transport(const struct probed_peer *peer)
{
	return peer->link.address.transport;
}

static bool has_partial_record(const struct chunk *chunk)
{
	return chunk->sent > (chunk->next ? chunk->ends[chunk->next - 1] : 0);
}

/* Marks `size` bytes as sent. Returns the number of non-empty records that this completes. */
static size_t advance_chunk(struct chunk *chunk, size_t size)
{
	size_t start = chunk->next ? chunk->ends[chunk->next - 1] : 0;
	size_t completed = 0;

	chunk->sent += size;
	while (chunk->next < chunk->count && chunk->ends[chunk->next] <= chunk->sent) {
		completed += chunk->ends[chunk->next] > start;
		start = chunk->ends[chunk->next++];
	}
	return completed;
}

static void drop_record(struct probed_peer *peer)
{
	struct chunk *const chunk = &peer->chunk;

	probed_drop(peer->instance, advance_chunk(chunk, chunk->ends[chunk->next] - chunk->sent));
}

static void fill_chunk(struct probed_peer *peer, const struct probed_batch *batch, size_t first)
{
	struct chunk *const chunk = &peer->chunk;

	probed_text_truncate(&chunk->text, 0);
	chunk->count = chunk->sent = chunk->next = 0;
	while (first + chunk->count < batch->count && chunk->count < CHUNK_RECORDS &&
	       chunk->text.length < CHUNK_BYTES) {
		peer->encode(peer->instance, batch->records[first + chunk->count], &chunk->text);
		chunk->ends[chunk->count++] = chunk->text.length;
	}
	advance_chunk(chunk, 0);
}

static size_t get_next_datagram_size(const struct probed_peer *peer)
{
	const struct chunk *const chunk = &peer->chunk;
	const char *const start = chunk->text.data + chunk->sent;
	const size_t remaining = chunk->ends[chunk->count - 1] - chunk->sent;

	if (!peer->packet_size)
		return chunk->ends[chunk->next] - chunk->sent;
	if (remaining <= peer->packet_size)
		return remaining;

	/* A line longer than `packet_size` is sent in its own datagram. */
	const char *const end =
		memrchr(start, '\n', peer->packet_size) ?: memchr(start, '\n', remaining);

	return end ? (size_t)(end + 1 - start) : remaining;
}

/* The server may not have read the records sent on a broken link, so count them as dropped. */
static void drop_unconfirmed_records(struct probed_peer *peer)
{
	if (peer->unconfirmed_count)
		probed_drop(peer->instance, TAKE(peer->unconfirmed_count, 0));
}

static int send_next_segment(struct probed_peer *peer)
{
	struct chunk *const chunk = &peer->chunk;
	const bool stream = link_is_stream(&peer->link);
	const size_t size =
		stream ? chunk->ends[chunk->count - 1] - chunk->sent : get_next_datagram_size(peer);
	const ssize_t sent = link_send(&peer->link, chunk->text.data + chunk->sent, size);

	if (sent == -EAGAIN)
		return -EAGAIN;
	if (sent == -EMSGSIZE) {
		drop_record(peer);
	} else if (sent < 0) {
		drop_unconfirmed_records(peer);
	} else {
		const size_t completed = advance_chunk(chunk, sent);

		/* A local datagram is in the server's queue as soon as it is sent. */
		if (stream || probed_peer_transport(peer) == PROBED_UDP)
			peer->unconfirmed_count += completed;
	}
	return 0;
}

/* Reconnects and continues if the connection breaks, until the link backs off. */
static int send_chunk(struct probed_peer *peer)
{
	struct chunk *const chunk = &peer->chunk;
	int error = 0;

	while (!error && chunk->next < chunk->count) {
		/* A new connection must not start in the middle of a record. */
		if (peer->link.state == LINK_CLOSED && has_partial_record(chunk))
			drop_record(peer);
		else
			error = link_connect(&peer->link) ?: send_next_segment(peer);
	}
	/* A partially sent record is completed later. The core retains the unsent records. */
	chunk->count = chunk->next + has_partial_record(chunk);
	return error;
}

ssize_t probed_peer_write(struct probed_peer *peer, const struct probed_batch *batch)
{
	/* Read the backlog before link_check(), because closing the socket discards its queue. */
	const bool has_backlog = link_has_backlog(&peer->link);
	size_t done = 0;
	int error;

	if (link_check(&peer->link))
		drop_unconfirmed_records(peer);
	if (!has_backlog || peer->link.state == LINK_CLOSED)
		peer->unconfirmed_count = 0;

	error = send_chunk(peer);
	while (!error && done < batch->count) {
		fill_chunk(peer, batch, done);
		error = send_chunk(peer);
		done += peer->chunk.count;
	}
	if (error)
		probed_fail(peer->instance, error, "cannot send to %s: %s", peer->address,
			    peer->link.error_message);
	return done ? (ssize_t)done : error;
}

void probed_peer_close(struct probed_peer *peer)
{
	if (!peer)
		return;
	if (has_partial_record(&peer->chunk))
		drop_record(peer);
	link_close(&peer->link);
	probed_text_free(&peer->chunk.text);
	free(peer->address);
	free(peer);
}

ssize_t probed_client_write(struct probed_instance *self, const struct probed_batch *batch)
{
	const struct probed_client *const client = probed_state(self);

	return probed_peer_write(client->peer, batch);
}

void probed_client_close(struct probed_instance *self)
{
	const struct probed_client *const client = probed_state(self);

	probed_peer_close(client->peer);
}
