/* SPDX-License-Identifier: BSD-2-Clause */
/* Derives an endpoint from the socket alone, so connections older than the probe have one too. */
#ifndef BPF_COMMON_ENDPOINT_H
#define BPF_COMMON_ENDPOINT_H

#include "endpoint_label.h"
#include "socket_types.h"

#include <bpf/bpf_endian.h>

#define ENDPOINT_LABELS(endpoint) (endpoint)->words[0], (endpoint)->words[1], (endpoint)->words[2]

const volatile struct probed_port_set ports;

/*
 * An accepted socket inherits its listener's backlog, and a connecting one has none. With a backlog
 * of 0, what identifies it is the bind bucket that it shares with its listener.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64);
	__type(value, bool);
} zero_backlog_buckets SEC(".maps");

bool has_zero_backlog_buckets;

static __always_inline __u64 get_bind_bucket(const struct tcp_sock *tcp)
{
	return probed_address(tcp->inet_conn.icsk_bind_hash);
}

static __always_inline void record_listener_bucket(__u64 address)
{
	const struct inet_connection_sock *const listener = (void *)address;
	const __u64 bucket = (__u64)BPF_CORE_READ(listener, icsk_bind_hash);
	const bool is_present = true;

	if (BPF_CORE_READ(listener, icsk_inet.sk.sk_max_ack_backlog) || !bucket)
		return;
	has_zero_backlog_buckets = true;
	if (bpf_map_update_elem(&zero_backlog_buckets, &bucket, &is_present, BPF_ANY))
		probed_lose(PROBED_LOST_MAP_FULL);
}

/* A bucket outlives its listener, so its entry stays until a connect reuses its address. */
static __always_inline void remove_listener_bucket(const struct tcp_sock *tcp)
{
	const __u64 bucket = get_bind_bucket(tcp);

	if (has_zero_backlog_buckets)
		bpf_map_delete_elem(&zero_backlog_buckets, &bucket);
}

static __always_inline bool is_incoming(struct tcp_sock *tcp)
{
	__u64 bucket;

	if (get_sock(tcp)->sk_max_ack_backlog)
		return true;
	if (!has_zero_backlog_buckets || get_sock(tcp)->__sk_common.skc_state == BPF_TCP_SYN_SENT)
		return false;
	bucket = get_bind_bucket(tcp);
	return bpf_map_lookup_elem(&zero_backlog_buckets, &bucket);
}

/* `port` is in network order. */
static __always_inline void set_listener_endpoint(union endpoint *endpoint, __u16 port)
{
	*endpoint = (union endpoint){ .port = bpf_ntohs(port), .is_listener = true };
}

static __always_inline void set_peer_endpoint(union endpoint *endpoint, const struct sock *sk)
{
	const struct sock_common *const common = &sk->__sk_common;

	*endpoint = (union endpoint){
		.port = bpf_ntohs(common->skc_dport),
		.address = { 0, 0, bpf_htonl(0xffff), common->skc_daddr },
	};
	if (bpf_core_field_exists(common->skc_v6_daddr) && common->skc_family == AF_INET6)
#pragma unroll
		for (int i = 0; i < 4; i++)
			endpoint->address[i] = common->skc_v6_daddr.in6_u.u6_addr32[i];
}

static __always_inline void set_endpoint(union endpoint *endpoint, struct tcp_sock *tcp)
{
	if (is_incoming(tcp))
		set_listener_endpoint(endpoint, tcp->inet_conn.icsk_inet.inet_sport);
	else
		set_peer_endpoint(endpoint, get_sock(tcp));
}

/* Global, so that the verifier checks the loop once. */
__noinline int is_port_listed(__u32 port)
{
	for (__u32 i = 0; i < PROBED_MAX_PORTS && i < ports.count; i++)
		if (ports.members[i] == port)
			return true;
	return false;
}

static __always_inline bool is_endpoint_selected(const union endpoint *endpoint)
{
	return !ports.count || is_port_listed(endpoint->port);
}

#endif
