/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Most TCP events happen in a softirq, where the current task is unrelated. A socket's owner is
 * therefore stored: the last thread that connected it or read from it. Until then, it is a process
 * that had the socket open when the probe started, or else the owner of its listener.
 */
#ifndef TCP_OWNERS_H
#define TCP_OWNERS_H

#include "listeners.h"

#define MAX_SCANNED_SOCKETS 131072

/* The kernel frees an entry with its socket. */
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct probed_owner);
} owners SEC(".maps");

/* Keyed by socket address, because newer verifiers deny socket storage to a file iterator. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_SCANNED_SOCKETS);
	__type(key, __u64);
	__type(value, struct probed_owner);
} scanned_owners SEC(".maps");

static __always_inline void set_owner(struct tcp_sock *tcp, const void *task)
{
	struct probed_owner *const owner =
		bpf_sk_storage_get(&owners, tcp, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	if (owner)
		probed_owner_set_task(owner, task);
	else
		probed_lose(PROBED_LOST_MAP_FULL);
}

static __always_inline void remove_scanned_owner(__u64 address)
{
	if (probed_needs_owner())
		bpf_map_delete_elem(&scanned_owners, &address);
}

static __always_inline void add_scanned_owner(__u64 address, const void *task)
{
	struct probed_owner owner = { 0 };

	if (!probed_needs_owner() || !may_replace(bpf_map_lookup_elem(&scanned_owners, &address)))
		return;
	probed_owner_set_task(&owner, task);
	if (bpf_map_update_elem(&scanned_owners, &address, &owner, BPF_ANY))
		probed_lose(PROBED_LOST_MAP_FULL);
	/* A close before the update has not removed the entry. */
	if (read_tcp_state(address) == BPF_TCP_CLOSE)
		remove_scanned_owner(address);
}

/* Returns the owner of `tcp`, or NULL if it is unknown or no option needs owners. */
static __always_inline const struct probed_owner *find_owner(struct tcp_sock *tcp)
{
	const __u64 address = probed_address(tcp);
	const struct probed_owner *owner;

	if (!probed_needs_owner())
		return NULL;
	owner = bpf_sk_storage_get(&owners, tcp, NULL, 0)
			?: bpf_map_lookup_elem(&scanned_owners, &address);
	if (owner || !is_incoming(tcp))
		return owner;
	return find_listener_owner(find_listener_address(address));
}

#endif
