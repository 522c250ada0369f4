// SPDX-License-Identifier: BSD-2-Clause
/* Connects, round-trip times and retransmits. Only connects and owners need per-socket state. */
#include "owners.h"

#define MAX_CONNECTS 32768

struct connect {
	struct probed_owner owner;
	__u64 start;
};

/* Connects in progress, by socket address. Socket storage costs more to allocate and free. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_CONNECTS);
	__type(key, __u64);
	__type(value, struct connect);
} connects SEC(".maps");

static __always_inline bool should_record(const union endpoint *endpoint,
					  const struct probed_owner *owner)
{
	return is_endpoint_selected(endpoint) && probed_selects_owner(owner) && probed_counting();
}

/* SYN_SENT is the only state of a connect that is always entered by the connecting task. */
static __noinline void begin_connect(struct tcp_sock *tcp)
{
	const __u64 address = probed_address(tcp);
	struct connect connect = { .start = bpf_ktime_get_ns() };
	union endpoint peer;

	set_peer_endpoint(&peer, get_sock(tcp));
	if (!is_endpoint_selected(&peer))
		return;
	probed_owner_set_task(&connect.owner, probed_current());
	if (bpf_map_update_elem(&connects, &address, &connect, BPF_ANY))
		probed_lose(PROBED_LOST_MAP_FULL);
	if (probed_needs_owner())
		set_owner(tcp, probed_current());
}

__noinline int record_connect(const union endpoint *peer, const struct probed_owner *owner,
			      __u64 start, bool is_established)
{
	if (!peer || !should_record(peer, owner))
		return 0;
	if (!is_established)
		probed_count_owned(TCP_CONNECT_FAILURES, owner, 1, ENDPOINT_LABELS(peer));
	else if (start)
		probed_observe_owned(TCP_CONNECT, owner, bpf_ktime_get_ns() - start,
				     ENDPOINT_LABELS(peer));
	else
		probed_lose(PROBED_LOST_UNMATCHED);
	return 0;
}

static __always_inline void end_connect(struct tcp_sock *tcp, bool is_established)
{
	const __u64 address = probed_address(tcp);
	const struct connect *const connect = bpf_map_lookup_elem(&connects, &address);
	union endpoint peer;

	if (is_established)
		remove_listener_bucket(tcp);
	set_peer_endpoint(&peer, get_sock(tcp));
	record_connect(&peer, connect ? &connect->owner : find_owner(tcp),
		       connect ? connect->start : 0, is_established);
	bpf_map_delete_elem(&connects, &address);
}

/* A connect passes through SYN_RECV only in a simultaneous open. */
static __always_inline bool is_connecting(struct tcp_sock *tcp, int tcp_state)
{
	const __u64 address = probed_address(tcp);

	if (tcp_state != BPF_TCP_SYN_RECV)
		return tcp_state == BPF_TCP_SYN_SENT;
	return !get_sock(tcp)->sk_max_ack_backlog && bpf_map_lookup_elem(&connects, &address);
}

/* Also fires for SCTP and MPTCP. */
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state, struct sock *sk, int old_state, int new_state)
{
	struct tcp_sock *const tcp = bpf_skc_to_tcp_sock(sk);

	if (!tcp || old_state == new_state || !probed_attached())
		return 0;
	if (new_state == BPF_TCP_SYN_SENT)
		begin_connect(tcp);
	else if (new_state == BPF_TCP_LISTEN)
		add_listener(probed_address(tcp), probed_current());
	else if (old_state == BPF_TCP_LISTEN && new_state == BPF_TCP_CLOSE)
		remove_listener(probed_address(tcp));
	else if (new_state != BPF_TCP_SYN_RECV && is_connecting(tcp, old_state))
		end_connect(tcp, new_state == BPF_TCP_ESTABLISHED);
	if (new_state == BPF_TCP_CLOSE)
		remove_scanned_owner(probed_address(tcp));
	return 0;
}

/* Fires before each segment is processed. Only an ACK of new data updates srtt_us. */
SEC("tp_btf/tcp_probe")
int BPF_PROG(on_segment, struct sock *sk, const struct sk_buff *skb)
{
	struct tcp_sock *const tcp = bpf_skc_to_tcp_sock(sk);
	const struct probed_owner *owner;
	union endpoint endpoint;

	if (!tcp || (__s32)(READ_CONTROL_BLOCK(skb, ack_seq) - tcp->snd_una) <= 0 || !tcp->srtt_us)
		return 0;
	owner = find_owner(tcp);
	set_endpoint(&endpoint, tcp);
	if (should_record(&endpoint, owner))
		probed_observe_owned(TCP_RTT, owner, tcp->srtt_us * (1000ULL / 8),
				     ENDPOINT_LABELS(&endpoint));
	return 0;
}

static __always_inline int count_retransmits(struct sock *sk, __u32 segment_count)
{
	struct tcp_sock *const tcp = bpf_skc_to_tcp_sock(sk);
	const struct probed_owner *owner;
	union endpoint endpoint;

	if (!tcp)
		return 0;
	owner = find_owner(tcp);
	set_endpoint(&endpoint, tcp);
	if (should_record(&endpoint, owner))
		probed_count_owned(TCP_RETRANSMITS, owner, segment_count,
				   ENDPOINT_LABELS(&endpoint));
	return 0;
}

SEC("tp_btf/tcp_retransmit_skb")
int BPF_PROG(on_retransmit, struct sock *sk, const struct sk_buff *skb)
{
	if (bpf_core_field_exists(struct trace_event_raw_tcp_retransmit_skb, err) && (int)ctx[2])
		return 0;
	return count_retransmits(sk, READ_CONTROL_BLOCK(skb, tcp_gso_segs));
}

SEC("tp_btf/tcp_retransmit_synack")
int BPF_PROG(on_synack_retransmit, struct sock *listener)
{
	return count_retransmits(listener, 1);
}

/* Loaded only if owners are needed. A read in a softirq, as by sockmap, does not own the lock. */
SEC("tp_btf/tcp_rcv_space_adjust")
int BPF_PROG(tcp_read, struct sock *sk)
{
	const struct task_struct___tcp *const task = probed_current();
	struct tcp_sock *const tcp = bpf_skc_to_tcp_sock(sk);

	if (tcp && sk->sk_lock.owned && !(task->flags & PF_KTHREAD))
		set_owner(tcp, task);
	return 0;
}

/* Run once by the plugin, for the sockets that are older than the probe. */
SEC("iter/task_file")
int tcp_scan(struct bpf_iter__task_file *context)
{
	const struct task_struct___tcp *const task = context->task;
	struct file *const file = context->file;
	const struct socket *const socket = file ? bpf_sock_from_file(file) : NULL;
	const struct sock *const sk = socket ? socket->sk : NULL;

	if (!task || !sk || sk->sk_protocol != IPPROTO_TCP || sk->sk_type != SOCK_STREAM)
		return 0;
	if (sk->__sk_common.skc_state != BPF_TCP_LISTEN)
		add_scanned_owner(probed_address(sk), task);
	else if (may_replace(find_listener_owner(probed_address(sk))))
		add_listener(probed_address(sk), task);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
