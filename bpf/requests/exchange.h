/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state machine of a connection. An exchange is a run of request data followed by a run of
 * reply data. On a server, request data is read and reply data is sent; on a client it is the
 * reverse. The exchange is recorded when the next one starts, the socket closes, or a sweep finds
 * it idle.
 *
 * Only the threads that use the socket change its exchange. A sweep or a close may race with them,
 * so whoever records an exchange first claims it by resetting `phase` atomically.
 */
#ifndef BPF_REQUESTS_EXCHANGE_H
#define BPF_REQUESTS_EXCHANGE_H

#include "common/socket.h"
#include "requests.h"

#define MS 1000000ULL

/* A request part below this size that is followed by a longer pause may be a separate message. */
#define SMALL_REQUEST_PART 1024
#define MAX_REQUEST_PAUSE_NS (5 * MS)

/* A reply whose unexplained pauses exceed this in total may be a stream of separate messages. */
#define MAX_REPLY_PAUSE_NS (50 * MS)

/* Each overlap or pause adds ANOMALY_SCORE, and each regular exchange subtracts 1. */
#define ANOMALY_SCORE 64
#define MULTIPLEXED_SCORE (3 * ANOMALY_SCORE)

enum exchange_phase {
	PHASE_IDLE,
	PHASE_REQUEST,
	PHASE_REPLY,
};

enum connection_role {
	ROLE_UNKNOWN, /* until the first read or send */
	ROLE_IGNORED,
	ROLE_SERVER,
	ROLE_CLIENT,
};

/* All members after `header` are zero in a free slot. */
struct connection {
	struct probed_slot header;
	__u64 identity;
	__u64 unread_since;	 /* the arrival of the oldest unread data, or 0 */
	__u32 arrival_write_seq; /* TCP's write_seq at `unread_since` */
	__u32 write_seq;	 /* TCP's write_seq at the last read or send */
	__u32 phase;
	__u8 kind, role, untimed_reason, anomaly_score;
	__u64 start; /* 0 if the request's arrival is unknown */
	__u64 first_read;

	/* The last part of the exchange. */
	__u64 last_time;
	__u32 last_size, last_jiffies;
	__u32 last_sender, last_sleep_count; /* a server thread's id and nvcsw */
	__u64 pause_ns;
	bool is_backlogged; /* the send buffer limited the last send */
	bool has_counted_unsolicited;

	union endpoint endpoint, client;
	struct probed_owner owner;
} __attribute__((aligned(8)));

const volatile struct requests_settings settings SEC(".rodata.requests");

static __always_inline const struct probed_owner *get_owner(const struct connection *connection)
{
	const struct probed_owner *owner = connection->owner.has_task ? &connection->owner : NULL;

	/* Makes callers test the pointer. The verifier cannot relate a second test of `has_task`.
	 */
	barrier_var(owner);
	return owner;
}

__noinline int count_untimed(const struct connection *connection, __u32 reason)
{
	if (connection)
		probed_count_owned(REQUEST_UNTIMED, get_owner(connection), 1,
				   ENDPOINT_LABELS(&connection->endpoint), reason);
	return 0;
}

__noinline int record_request(const struct connection *connection, __u64 latency_ns, __u64 queue_ns)
{
	if (!connection)
		return 0;
	probed_observe_detailed_owned(REQUEST_LATENCY, get_owner(connection), latency_ns,
				      ENDPOINT_WORDS, ENDPOINT_LABELS(&connection->endpoint),
				      ENDPOINT_LABELS(&connection->client));
	probed_observe_owned(REQUEST_QUEUE, get_owner(connection), queue_ns,
			     ENDPOINT_LABELS(&connection->endpoint));
	return 0;
}

__noinline int record_call(const struct connection *connection, __u64 latency_ns)
{
	if (connection)
		probed_observe_owned(DOWNSTREAM_LATENCY, get_owner(connection), latency_ns,
				     ENDPOINT_LABELS(&connection->endpoint));
	return 0;
}

static __always_inline bool is_multiplexed(const struct connection *connection)
{
	return connection->anomaly_score >= MULTIPLEXED_SCORE;
}

static __always_inline void record_anomaly(struct connection *connection,
					   enum untimed_reason reason)
{
	connection->untimed_reason = connection->untimed_reason ?: reason;
	if (!is_multiplexed(connection))
		connection->anomaly_score += ANOMALY_SCORE;
}

/*
 * TCP may transmit a reply after the send call, because of Nagle's algorithm, a full window or
 * loss. `transmit_jiffies` is the socket's lsndtime. A difference of one jiffy may be no delay.
 */
static __always_inline void extend_to_transmit(struct connection *connection,
					       __u32 transmit_jiffies)
{
	const __s32 delay = (__s32)(transmit_jiffies - connection->last_jiffies);

	if (delay > 1 && connection->role == ROLE_SERVER && connection->phase == PHASE_REPLY) {
		connection->last_time += delay * settings.tick_ns;
		connection->last_jiffies = transmit_jiffies;
	}
}

/* Ends the current exchange, if any, and records it if `should_record`. */
__noinline int finish_exchange(struct connection *connection, bool should_record)
{
	__u64 start, end, first_read;
	__u32 phase, reason;

	if (!connection)
		return 0;
	phase = PROBED_ONCE(connection->phase);
	start = connection->start;
	end = connection->last_time;
	first_read = connection->first_read;
	reason = is_multiplexed(connection) ? UNTIMED_MULTIPLEXED : connection->untimed_reason;
	if (phase == PHASE_IDLE ||
	    __sync_val_compare_and_swap(&connection->phase, phase, PHASE_IDLE) != phase)
		return 0;
	if (!reason && connection->anomaly_score)
		connection->anomaly_score--;
	if (!should_record)
		return 0;
	if (phase == PHASE_REQUEST || reason)
		count_untimed(connection, phase == PHASE_REQUEST ? UNTIMED_NO_REPLY : reason);
	else if (!start)
		probed_lose(PROBED_LOST_NO_TIMESTAMP);
	else if (end < start)
		probed_lose(PROBED_LOST_CLOCK);
	else if (connection->role == ROLE_SERVER)
		record_request(connection, end - start, first_read - start);
	else
		record_call(connection, end - start);
	return 0;
}

/* A replaced instance still records the exchanges that began before its successor was attached. */
static __always_inline void finish_in_hook(struct connection *connection)
{
	if (connection->phase != PHASE_IDLE)
		finish_exchange(connection,
				probed_counting() ||
					connection->start < probed_get_successor_start());
}

static __always_inline void begin_exchange(struct connection *connection, __u64 start, __u64 now)
{
	connection->start = start;
	connection->first_read = now;
	connection->pause_ns = 0;
	connection->untimed_reason = UNTIMED_NONE;
	connection->has_counted_unsolicited = false;
	if (probed_needs_owner() || probed_get_slower_than(REQUEST_LATENCY))
		probed_owner_set_task(&connection->owner, probed_current());
	connection->phase = PHASE_REQUEST;
}

/* `time` is when the part arrived or was sent. `is_overlapping` if reply data was sent after that.
 */
static __always_inline void add_request_part(struct connection *connection, __u64 time, __u64 now,
					     __u32 size, bool is_overlapping)
{
	if (connection->phase == PHASE_REQUEST) {
		if (connection->last_size < SMALL_REQUEST_PART && connection->last_time &&
		    time > connection->last_time + MAX_REQUEST_PAUSE_NS)
			record_anomaly(connection, UNTIMED_STREAMING);
	} else {
		const bool is_pipelined = is_overlapping && connection->phase == PHASE_REPLY;

		if (is_pipelined)
			record_anomaly(connection, UNTIMED_PIPELINED);
		finish_in_hook(connection);
		begin_exchange(connection, time, now);
		if (is_pipelined)
			connection->untimed_reason = UNTIMED_PIPELINED;
	}
	connection->last_time = time;
	connection->last_size = size;
}

/* `is_continuation` if the time since the previous part is known not to be idle time. */
static __always_inline void add_reply_part(struct connection *connection, __u64 time,
					   bool is_continuation)
{
	if (connection->phase == PHASE_IDLE) {
		if (!connection->has_counted_unsolicited && probed_counting()) {
			probed_owner_set_task(&connection->owner, probed_current());
			count_untimed(connection, UNTIMED_UNSOLICITED);
		}
		connection->has_counted_unsolicited = true;
		return;
	}
	if (connection->phase == PHASE_REPLY && !is_continuation && time > connection->last_time) {
		connection->pause_ns += time - connection->last_time;
		if (connection->pause_ns > MAX_REPLY_PAUSE_NS && !connection->untimed_reason)
			record_anomaly(connection, UNTIMED_STREAMING);
	}
	connection->last_time = time;
	connection->phase = PHASE_REPLY;
}

#endif
