/* SPDX-License-Identifier: BSD-2-Clause */
/* The kind, identity and endpoint of a TCP, UDP or unix socket. */
#ifndef BPF_COMMON_SOCKET_H
#define BPF_COMMON_SOCKET_H

#include "endpoint.h"

#define MAX_SOCKET_PATHS 4096

enum socket_kind {
	SOCKET_OTHER,
	SOCKET_TCP,
	SOCKET_UDP,  /* only if connected */
	SOCKET_UNIX, /* stream or seqpacket */
};

/* Maps the `path_hash` of an endpoint to its path, for the plugin. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_SOCKET_PATHS);
	__type(key, __u64);
	__type(value, union socket_path);
} socket_paths SEC(".maps");

static __always_inline int get_socket_state(const struct sock *sk)
{
	return sk->__sk_common.skc_state;
}

static __always_inline enum socket_kind get_socket_kind(const struct sock *sk)
{
	const unsigned short family = sk->__sk_common.skc_family;

	if (family == AF_UNIX)
		return sk->sk_type == SOCK_DGRAM ? SOCKET_OTHER : SOCKET_UNIX;
	if (family != AF_INET && family != AF_INET6)
		return SOCKET_OTHER;
	if (sk->sk_type == SOCK_STREAM)
		return sk->sk_protocol == IPPROTO_TCP ? SOCKET_TCP : SOCKET_OTHER;
	return sk->sk_protocol == IPPROTO_UDP && sk->sk_type == SOCK_DGRAM &&
			       get_socket_state(sk) == BPF_TCP_ESTABLISHED
		       ? SOCKET_UDP
		       : SOCKET_OTHER;
}

static __always_inline bool has_unread_data(const struct sock *sk)
{
	return sk->sk_receive_queue.qlen;
}

/*
 * Returns a value that differs between two sockets that successively have the address `address`.
 * For a unix or UDP socket, that is its inode number, which is 0 before accept and after close.
 */
static __always_inline __u64 read_socket_identity(__u64 address, enum socket_kind kind)
{
	const struct inet_sock *const inet = (void *)address;

	if (kind == SOCKET_TCP)
		return BPF_CORE_READ(inet, sk.__sk_common.skc_dport) |
		       (__u64)BPF_CORE_READ(inet, inet_sport) << 16;
	return BPF_CORE_READ(inet, sk.sk_socket, file, f_inode, i_ino);
}

/* As read_socket_identity(), with direct loads. `tcp` is NULL unless `sk` is a TCP socket. */
static __always_inline __u64 get_socket_identity(const struct sock *sk, const struct tcp_sock *tcp)
{
	if (tcp)
		return sk->__sk_common.skc_dport | (__u64)tcp->inet_conn.icsk_inet.inet_sport << 16;
	return sk->sk_socket->file->f_inode->i_ino;
}

/* Stores the path of the unix_address at `address`, and returns its nonzero hash. */
__noinline __u64 register_socket_path(__u64 address)
{
	const struct unix_address *const source = (void *)address;
	const __u64 length = BPF_CORE_READ(source, len) - sizeof(__u16);
	union socket_path path = { 0 };
	__u64 hash = 0;

	if (length <= SOCKET_PATH_SIZE)
		bpf_probe_read_kernel(path.bytes, length,
				      (const char *)&source->name + sizeof(__u16));
	for (__u32 i = 0; i < sizeof(path.words) / sizeof(path.words[0]); i++)
		hash = ((hash ^ hash >> 32) + path.words[i]) * PROBED_GOLDEN;
	hash |= 1;
	if (!bpf_map_lookup_elem(&socket_paths, &hash))
		bpf_map_update_elem(&socket_paths, &hash, &path, BPF_ANY);
	return hash;
}

/* Returns false for a socket pair, which has no path. An accepted socket shares its listener's. */
static __always_inline bool set_unix_endpoint(union endpoint *endpoint, const struct sock *sk)
{
	const struct unix_sock *const own = (void *)probed_address(sk);
	const struct unix_sock *const peer = (void *)BPF_CORE_READ(own, peer);
	const struct unix_address *const own_address = BPF_CORE_READ(own, addr);
	const struct unix_address *const peer_address = BPF_CORE_READ(peer, addr);
	const bool is_listener =
		own_address &&
		(!peer_address || BPF_CORE_READ(own_address, refcnt.refs.counter) > 1);

	if (!own_address && !peer_address)
		return false;
	*endpoint = (union endpoint){ .is_listener = is_listener, .is_unix = true };
	endpoint->path_hash =
		register_socket_path((__u64)(is_listener ? own_address : peer_address));
	return true;
}

#endif
