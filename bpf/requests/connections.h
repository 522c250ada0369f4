/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of connections, keyed by socket address, and the scans over it. */
#ifndef BPF_REQUESTS_CONNECTIONS_H
#define BPF_REQUESTS_CONNECTIONS_H

#include "exchange.h"

/* A sweep records a reply that has had no further part for this long. */
#define REPLY_IDLE_NS (1000 * MS)

PROBED_ARRAY(connections, struct connection);
PROBED_ARRAY(sweep, struct requests_sweep);

#define SOCKET_ALIGNMENT_BITS 9
#define CONNECTION_TABLE                                                                       \
	((struct probed_table){ &connections, 64 - settings.table_bits, SOCKET_ALIGNMENT_BITS, \
				PROBED_TABLE_MAX_STEPS })

static __noinline void *search_connections(__u64 address)
{
	return probed_table_search(CONNECTION_TABLE, address);
}

static __always_inline struct connection *find_connection(__u64 address)
{
	return probed_table_find(CONNECTION_TABLE, address, search_connections);
}

static __always_inline void clear_connection(struct connection *connection)
{
	__builtin_memset(&connection->identity, 0,
			 sizeof(*connection) - sizeof(connection->header));
}

static __always_inline void remove_connection(struct connection *connection, __u64 address)
{
	clear_connection(connection);
	probed_table_remove(CONNECTION_TABLE, &connection->header, address);
}

/* Returns whether it succeeded. Global, so that the verifier checks the probe loop once. */
__noinline int insert_connection(__u64 address)
{
	if (probed_table_insert(CONNECTION_TABLE, address))
		return true;
	probed_lose(PROBED_LOST_MAP_FULL);
	return false;
}

/* No tracepoint reports the close of a unix or UDP socket, so a slot may hold an earlier socket. */
static __always_inline struct connection *get_connection(__u64 address, enum socket_kind kind,
							 __u64 identity)
{
	struct connection *connection = find_connection(address);

	if (!connection && insert_connection(address))
		connection = find_connection(address);
	if (!connection || (connection->identity == identity && connection->kind == kind))
		return connection;
	if (connection->identity) {
		finish_in_hook(connection);
		clear_connection(connection);
	}
	connection->identity = identity;
	connection->kind = kind;
	return connection;
}

/* The memory at `address` may have been freed and reused. */
static __always_inline bool is_socket_open(const struct connection *connection, __u64 address)
{
	return read_tcp_state(address) != BPF_TCP_CLOSE &&
	       (!connection->identity ||
		read_socket_identity(address, connection->kind) == connection->identity);
}

/* Returns whether TCP still has unacknowledged reply data, or a send call is in progress. */
static __always_inline bool is_sending_reply(const struct connection *connection, __u64 address)
{
	const struct tcp_sock *const tcp = (void *)address;

	return connection->role == ROLE_SERVER &&
	       (connection->kind == SOCKET_TCP
			? BPF_CORE_READ(tcp, snd_una) != BPF_CORE_READ(tcp, write_seq)
			: connection->is_backlogged);
}

static __always_inline void sweep_open_connection(struct connection *connection, __u64 address,
						  bool is_last, bool should_record)
{
	const struct tcp_sock *const tcp = (void *)address;

	if (connection->phase == PHASE_REQUEST && is_last && should_record &&
	    probed_get_successor_start())
		probed_lose(PROBED_LOST_RELOAD);
	if (connection->phase != PHASE_REPLY)
		return;
	if (!is_last && (bpf_ktime_get_ns() < connection->last_time + REPLY_IDLE_NS ||
			 connection->unread_since || is_sending_reply(connection, address)))
		return;
	if (connection->kind == SOCKET_TCP)
		extend_to_transmit(connection, BPF_CORE_READ(tcp, lsndtime));
	finish_exchange(connection, should_record);
}

static long sweep_connection(__u64 index, void *unused)
{
	const struct requests_sweep *const parameters = probed_at(&sweep, 0);
	struct connection *const connection = probed_at(&connections, index);
	const __u64 address = connection ? PROBED_ONCE(connection->header.key) : 0;
	const __u64 successor_start = probed_get_successor_start();
	bool should_record;

	if (!address || !parameters)
		return 0;
	should_record = !successor_start || connection->start < successor_start;
	if (is_socket_open(connection, address)) {
		sweep_open_connection(connection, address, parameters->is_last, should_record);
	} else {
		finish_exchange(connection, should_record);
		remove_connection(connection, address);
	}
	return 0;
}

/* Run by the plugin before each report. */
SEC("raw_tp")
int requests_sweep(void *unused)
{
	bpf_loop(PROBED_TABLE_SLOTS(settings.table_bits), sweep_connection, NULL, 0);
	return 0;
}

/* Returns the arrival of a request that has no reply yet, whether it has been read or not, or 0. */
static __always_inline __u64 get_unanswered_since(const struct connection *connection)
{
	if (connection->role != ROLE_SERVER || is_multiplexed(connection))
		return 0;
	if (connection->phase == PHASE_REQUEST)
		return connection->untimed_reason ? 0 : connection->start;
	return connection->unread_since;
}

static long scan_connection(__u64 index, void *unused)
{
	const struct connection *const connection = probed_at(&connections, index);
	const __u64 address = connection ? PROBED_ONCE(connection->header.key) : 0;
	const __u64 start = address ? get_unanswered_since(connection) : 0;

	if (start && is_socket_open(connection, address) &&
	    probed_selects_owner(get_owner(connection)))
		probed_in_flight_owned(REQUEST_IN_FLIGHT_SLOW, get_owner(connection), start,
				       ENDPOINT_LABELS(&connection->endpoint));
	return 0;
}

SEC("raw_tp")
int requests_scan(void *unused)
{
	bpf_loop(PROBED_TABLE_SLOTS(settings.table_bits), scan_connection, NULL, 0);
	return 0;
}

#endif
