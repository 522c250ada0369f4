/* SPDX-License-Identifier: BSD-2-Clause */
/* Partial views of the kernel's socket types. */
#ifndef BPF_COMMON_SOCKET_TYPES_H
#define BPF_COMMON_SOCKET_TYPES_H

#include <probed/bpf.h>

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define LOOPBACK4_IPV6 0x7f000006 /* the IPv4 address of a socket that has an IPv6 one */
#define PF_KTHREAD 0x00200000

struct in6_addr {
	union {
		__u32 u6_addr32[4];
	} in6_u;
} PROBED_KERNEL_TYPE;

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport;
	unsigned short skc_family;
	unsigned char skc_state;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
} PROBED_KERNEL_TYPE;

struct sock {
	struct sock_common __sk_common;
	struct {
		int owned;
	} sk_lock;
	struct {
		int counter;
	} sk_drops;
	struct {
		__u32 qlen;
	} sk_receive_queue;
	struct socket *sk_socket;
	__u32 sk_max_ack_backlog;
	__u16 sk_type, sk_protocol;
} PROBED_KERNEL_TYPE;

struct inet_sock {
	struct sock sk;
	__u16 inet_sport;
} PROBED_KERNEL_TYPE;

struct inet_connection_sock {
	struct inet_sock icsk_inet;
	struct inet_bind_bucket *icsk_bind_hash;
} PROBED_KERNEL_TYPE;

struct tcp_sock {
	struct inet_connection_sock inet_conn;
	__u32 snd_una, snd_nxt, write_seq, rcv_nxt, copied_seq;
	__u32 lsndtime;	       /* the last transmission of data, in jiffies */
	__u64 first_tx_mstamp; /* microseconds */
	__u32 srtt_us;	       /* times 8 */
} PROBED_KERNEL_TYPE;

struct sk_buff {
	char cb[48];
} PROBED_KERNEL_TYPE;

struct tcp_skb_cb {
	__u16 tcp_gso_segs;
	__u32 ack_seq;
} PROBED_KERNEL_TYPE;

/* A field of TCP_SKB_CB(skb). */
#define READ_CONTROL_BLOCK(skb, field)                          \
	(*(const __typeof__(((struct tcp_skb_cb *)NULL)->field) \
		   *)((skb)->cb + bpf_core_field_offset(struct tcp_skb_cb, field)))

/* Has this field where the tracepoint has a third argument, and fires for failed attempts too. */
struct trace_event_raw_tcp_retransmit_skb {
	int err;
} PROBED_KERNEL_TYPE;

struct unix_address {
	struct {
		struct {
			int counter;
		} refs;
	} refcnt;
	int len;
	struct sockaddr_un {
		char sun_path[1];
	} name[0];
} PROBED_KERNEL_TYPE;

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
} PROBED_KERNEL_TYPE;

struct inode {
	unsigned long i_ino;
} PROBED_KERNEL_TYPE;

struct file {
	struct inode *f_inode;
} PROBED_KERNEL_TYPE;

struct socket {
	struct sock *sk;
	struct file *file;
} PROBED_KERNEL_TYPE;

struct task_struct___tcp {
	unsigned int flags;
} PROBED_KERNEL_TYPE;

struct bpf_iter__task_file {
	struct task_struct___tcp *task;
	struct file *file;
} PROBED_KERNEL_TYPE;

static __always_inline struct sock *get_sock(struct tcp_sock *tcp)
{
	return (struct sock *)tcp;
}

static __always_inline int read_tcp_state(__u64 address)
{
	const struct sock *const sk = (void *)address;

	return BPF_CORE_READ(sk, __sk_common.skc_state);
}

#endif
