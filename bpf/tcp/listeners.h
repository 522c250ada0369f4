/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Listen overflows. No tracepoint reports them all, so the listeners of every network namespace
 * are kept in a table, and their drop counters are polled.
 */
#ifndef TCP_LISTENERS_H
#define TCP_LISTENERS_H

#include "common/endpoint.h"
#include "tcp.h"

#define MAX_LISTENERS 16384

struct listener {
	struct probed_owner owner;
	__u64 reported_drops; /* sk_drops at the last poll */
};

/* Maps a listening socket's address to its state. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_LISTENERS);
	__type(key, __u64);
	__type(value, struct listener);
} listeners SEC(".maps");

/* The fields that an accepted socket shares with its listener. */
struct binding {
	__u64 bucket;	     /* identifies the network namespace and the port */
	__u64 local_address; /* IPv4, a hash of IPv6, or 0 for the wildcard */
};

/* Maps a binding to a key of `listeners`. That key is absent once the listener has closed. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_LISTENERS);
	__type(key, struct binding);
	__type(value, __u64);
} bindings SEC(".maps");

static __always_inline struct binding read_binding(__u64 address)
{
	const struct inet_connection_sock *const socket = (void *)address;
	const struct sock_common *const common = (void *)address;
	struct binding binding = { (__u64)BPF_CORE_READ(socket, icsk_bind_hash),
				   BPF_CORE_READ(common, skc_rcv_saddr) };
	__u64 halves[2];

	if (bpf_core_field_exists(common->skc_v6_rcv_saddr) &&
	    binding.local_address == bpf_htonl(LOOPBACK4_IPV6)) {
		BPF_CORE_READ_INTO(&halves, common, skc_v6_rcv_saddr);
		binding.local_address = halves[0] * PROBED_GOLDEN + halves[1];
	}
	return binding;
}

/* Repeated at each poll: a listener may be bound after listen, or outlive one that shared its port.
 */
__noinline int index_listener(__u64 address)
{
	struct binding binding;

	record_listener_bucket(address);
	if (!probed_needs_owner())
		return 0;
	binding = read_binding(address);
	if (binding.bucket && bpf_map_update_elem(&bindings, &binding, &address, BPF_ANY))
		probed_lose(PROBED_LOST_MAP_FULL);
	return 0;
}

static __always_inline const struct probed_owner *find_listener_owner(__u64 address)
{
	const struct listener *const listener = bpf_map_lookup_elem(&listeners, &address);

	return listener ? &listener->owner : NULL;
}

/* Returns the address of the listener that accepted the socket at `address`, or 0. */
__noinline __u64 find_listener_address(__u64 address)
{
	struct binding binding = read_binding(address);
	const __u64 *listener;

	if (find_listener_owner(address))
		return address;
	listener = bpf_map_lookup_elem(&bindings, &binding);
	if (listener && find_listener_owner(*listener))
		return *listener;
	binding.local_address = 0;
	listener = bpf_map_lookup_elem(&bindings, &binding);
	return listener ? *listener : 0;
}

/* Of the processes that share a socket, the first owns it, unless the filters select a later one.
 */
static __always_inline bool may_replace(const struct probed_owner *owner)
{
	return !owner || !probed_selects_owner(owner);
}

static __always_inline void add_listener(__u64 address, const void *task)
{
	const struct sock *const sk = (void *)address;
	struct listener listener = { .reported_drops = (__u32)BPF_CORE_READ(sk, sk_drops.counter) };

	probed_owner_set_task(&listener.owner, task);
	if (bpf_map_update_elem(&listeners, &address, &listener, BPF_ANY))
		probed_lose(PROBED_LOST_MAP_FULL);
	index_listener(address);
}

/* Reports the drops since the last call. A poll and a close may race, hence the exchange. */
__noinline int report_drops(__u64 address)
{
	const struct inet_sock *const inet = (void *)address;
	struct listener *const listener = bpf_map_lookup_elem(&listeners, &address);
	union endpoint endpoint;
	__u64 reported;
	__u32 drops;

	if (!listener)
		return 0;
	reported = PROBED_ONCE(listener->reported_drops);
	drops = BPF_CORE_READ(inet, sk.sk_drops.counter);
	if (drops == reported ||
	    __sync_val_compare_and_swap(&listener->reported_drops, reported, drops) != reported)
		return 0;
	drops -= reported;
	set_listener_endpoint(&endpoint, BPF_CORE_READ(inet, inet_sport));
	if (!is_endpoint_selected(&endpoint) || !probed_selects_owner(&listener->owner))
		return 0;
	/* A successor counts from its own scan, and may have counted some of these. */
	if (probed_get_successor_start())
		probed_lose_many(PROBED_LOST_RELOAD, drops);
	else
		probed_count_owned(TCP_LISTEN_OVERFLOWS, &listener->owner, drops,
				   ENDPOINT_LABELS(&endpoint));
	return 0;
}

static __always_inline void remove_listener(__u64 address)
{
	report_drops(address);
	bpf_map_delete_elem(&listeners, &address);
}

static long poll_listener(void *map, const __u64 *address, void *listener, void *context)
{
	/* In any other state, the listener's close was missed and its memory may be reused. */
	if (read_tcp_state(*address) == BPF_TCP_LISTEN) {
		report_drops(*address);
		index_listener(*address);
	} else if (!bpf_map_delete_elem(&listeners, address)) {
		probed_lose(PROBED_LOST_UNMATCHED);
	}
	return 0;
}

/* Run by the plugin before each report. */
SEC("raw_tp")
int tcp_poll(void *context)
{
	bpf_for_each_map_elem(&listeners, poll_listener, NULL, 0);
	return 0;
}

#endif
