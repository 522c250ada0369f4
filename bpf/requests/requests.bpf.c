// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns socket events into the parts of an exchange. The send and receive tracepoints fire after
 * the operation, by which time the peer may have responded. TCP's write_seq gives the true order.
 */
#include "connections.h"

#include <asm-generic/errno-base.h>

#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000

/* A part of this size may have waited for buffer space, so a pause beside it is not idle time. */
#define LARGE_PART (32 << 10)

/* A unix socket has no sequence numbers. Data that arrived this long before a send overlaps it. */
#define UNIX_OVERLAP_NS MS

struct task_struct___requests {
	int pid;
	unsigned long nvcsw;
} PROBED_KERNEL_TYPE;

static __noinline void set_role(struct connection *connection, struct sock *sk)
{
	struct tcp_sock *const tcp = bpf_skc_to_tcp_sock(sk);
	bool has_endpoint = true;

	if (tcp) {
		set_endpoint(&connection->endpoint, tcp);
		set_peer_endpoint(&connection->client, sk);
	} else if (connection->kind == SOCKET_UDP) {
		set_peer_endpoint(&connection->endpoint, sk);
	} else {
		has_endpoint = set_unix_endpoint(&connection->endpoint, sk);
	}
	if (!has_endpoint || !is_endpoint_selected(&connection->endpoint))
		connection->role = ROLE_IGNORED;
	else
		connection->role = connection->endpoint.is_listener ? ROLE_SERVER : ROLE_CLIENT;
}

/* Returns NULL if `sk` is not measured. `*tcp` is set to NULL unless `sk` is a TCP socket. */
static __always_inline struct connection *track_socket(struct sock *sk, struct tcp_sock **tcp)
{
	const enum socket_kind kind = sk ? get_socket_kind(sk) : SOCKET_OTHER;
	struct connection *connection;

	if (kind == SOCKET_OTHER || !probed_attached() || get_socket_state(sk) == BPF_TCP_CLOSE)
		return NULL;
	*tcp = kind == SOCKET_TCP ? bpf_skc_to_tcp_sock(sk) : NULL;
	connection = get_connection(probed_address(sk), kind, get_socket_identity(sk, *tcp));
	if (connection && connection->role == ROLE_UNKNOWN)
		set_role(connection, sk);
	return connection && connection->role != ROLE_IGNORED ? connection : NULL;
}

/* Also fires for a FIN, and for a listener that has a new connection. */
SEC("tp_btf/sk_data_ready")
int BPF_PROG(on_arrival, struct sock *sk)
{
	struct connection *connection;
	struct tcp_sock *tcp;

	if (get_socket_state(sk) == BPF_TCP_LISTEN) {
		if (!sk->sk_max_ack_backlog && get_socket_kind(sk) == SOCKET_TCP)
			record_listener_bucket(probed_address(sk));
		return 0;
	}
	connection = has_unread_data(sk) ? track_socket(sk, &tcp) : NULL;
	if (!connection || connection->unread_since ||
	    (get_socket_state(sk) == BPF_TCP_CLOSE_WAIT && tcp &&
	     tcp->rcv_nxt - tcp->copied_seq <= 1))
		return 0;
	connection->arrival_write_seq = tcp ? tcp->write_seq : 0;
	connection->unread_since = bpf_ktime_get_ns();
	return 0;
}

/* Returns the arrival time of the data that was just read. A partial read keeps it for the rest. */
static __always_inline __u64 take_arrival(struct connection *connection, const struct sock *sk,
					  const struct tcp_sock *tcp)
{
	const __u64 arrival = connection->unread_since;
	const __u32 unread_fin_count = get_socket_state(sk) == BPF_TCP_CLOSE_WAIT;

	if (tcp ? tcp->rcv_nxt - tcp->copied_seq <= unread_fin_count : !has_unread_data(sk))
		connection->unread_since = 0;
	return arrival;
}

static __always_inline void read_request(struct connection *connection, const struct sock *sk,
					 const struct tcp_sock *tcp, __u32 size)
{
	const __u64 now = bpf_ktime_get_ns();
	__u64 arrival = take_arrival(connection, sk, tcp);
	bool is_overlapping;

	if (tcp) {
		/* Another thread has sent the reply, but has not reached its tracepoint. */
		if (connection->phase != PHASE_IDLE && connection->write_seq != tcp->write_seq)
			add_reply_part(connection, arrival ?: now, true);
		else
			extend_to_transmit(connection, tcp->lsndtime);
		connection->write_seq = tcp->write_seq;
		is_overlapping = arrival && connection->arrival_write_seq != tcp->write_seq;
	} else {
		/* A unix socket's data is readable just before sk_data_ready fires. */
		if (!arrival && connection->first_read)
			arrival = now;
		is_overlapping = arrival && arrival + UNIX_OVERLAP_NS < connection->last_time;
	}
	/* Both ends sent first, as in HTTP/2. A client that expects a greeting waits for it. */
	if (is_overlapping && !connection->first_read && connection->has_counted_unsolicited)
		connection->anomaly_score = MULTIPLEXED_SCORE;
	/* The reply ended before the next request arrived, even if its tracepoint was delayed. */
	if (connection->phase == PHASE_REPLY && arrival && !is_overlapping &&
	    arrival < connection->last_time)
		connection->last_time = arrival;
	add_request_part(connection, arrival, now, size, is_overlapping);
}

static __always_inline void read_reply(struct connection *connection, __u64 arrival, __u32 size)
{
	const bool is_continuation = size >= LARGE_PART || connection->last_size >= LARGE_PART;

	if (connection->phase != PHASE_IDLE && arrival < connection->start)
		connection->untimed_reason = UNTIMED_PIPELINED;
	add_reply_part(connection, arrival, is_continuation);
	connection->last_size = size;
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(on_read, struct sock *sk, int size, int flags)
{
	struct connection *connection;
	struct tcp_sock *tcp;

	if (size <= 0 || flags & (MSG_PEEK | MSG_ERRQUEUE))
		return 0;
	connection = track_socket(sk, &tcp);
	if (!connection)
		return 0;
	if (!probed_selects(probed_current()))
		take_arrival(connection, sk, tcp);
	else if (connection->role == ROLE_SERVER)
		read_request(connection, sk, tcp, size);
	else
		read_reply(connection, take_arrival(connection, sk, tcp) ?: bpf_ktime_get_ns(),
			   size);
	return 0;
}

static __always_inline void send_reply(struct connection *connection, const struct tcp_sock *tcp,
				       __u32 size)
{
	const struct task_struct___requests *const task = probed_current();
	const bool has_not_slept = connection->last_sender == (__u32)task->pid &&
				   connection->last_sleep_count == (__u32)task->nvcsw;

	/* read_request() has already accounted for this send. */
	if (tcp && connection->write_seq == tcp->write_seq)
		return;
	add_reply_part(connection, bpf_ktime_get_ns(),
		       has_not_slept || connection->is_backlogged || size >= LARGE_PART);
	connection->last_jiffies = bpf_jiffies64();
	connection->last_sender = task->pid;
	connection->last_sleep_count = task->nvcsw;
	connection->is_backlogged = tcp && tcp->write_seq != tcp->snd_nxt;
	connection->write_seq = tcp ? tcp->write_seq : 0;
}

static __always_inline void send_request(struct connection *connection, const struct tcp_sock *tcp,
					 __u32 size)
{
	const __u64 now = bpf_ktime_get_ns();
	__u64 time = now;

	/* If the reply is already there, the call began when TCP transmitted it. */
	if (tcp && connection->unread_since &&
	    tcp->first_tx_mstamp * 1000 > connection->last_time &&
	    tcp->first_tx_mstamp * 1000 < now)
		time = tcp->first_tx_mstamp * 1000;
	add_request_part(connection, time, now, size, false);
}

SEC("tp_btf/sock_send_length")
int BPF_PROG(on_send, struct sock *sk, int size)
{
	struct connection *connection;
	struct tcp_sock *tcp;
	__u64 unread_since;

	if ((size <= 0 && size != -EAGAIN) || !probed_selects(probed_current()))
		return 0;
	connection = track_socket(sk, &tcp);
	if (!connection)
		return 0;
	/* A reader can take data before its sk_data_ready fires, which leaves a stale time. */
	unread_since = PROBED_ONCE(connection->unread_since);
	if (unread_since && !has_unread_data(sk))
		__sync_val_compare_and_swap(&connection->unread_since, unread_since, 0);
	if (size < 0)
		connection->is_backlogged = true;
	else if (connection->role == ROLE_SERVER)
		send_reply(connection, tcp, size);
	else
		send_request(connection, tcp, size);
	return 0;
}

static __always_inline void close_connection(struct connection *connection, struct tcp_sock *tcp)
{
	/* The connection can close before the client has read the reply. */
	if (connection->role == ROLE_CLIENT && connection->phase != PHASE_IDLE &&
	    connection->unread_since && tcp->rcv_nxt - tcp->copied_seq > 1)
		read_reply(connection, connection->unread_since, 0);
	extend_to_transmit(connection, tcp->lsndtime);
	finish_in_hook(connection);
	remove_connection(connection, probed_address(tcp));
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, struct sock *sk, int old_state, int new_state)
{
	struct connection *connection;
	struct tcp_sock *tcp;

	if (new_state != BPF_TCP_CLOSE && old_state != BPF_TCP_SYN_SENT)
		return 0;
	tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp || !probed_attached())
		return 0;
	if (new_state == BPF_TCP_ESTABLISHED)
		remove_listener_bucket(tcp);
	connection = new_state == BPF_TCP_CLOSE ? find_connection(probed_address(sk)) : NULL;
	if (connection)
		close_connection(connection, tcp);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
