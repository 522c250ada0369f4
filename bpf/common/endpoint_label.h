/* SPDX-License-Identifier: BSD-2-Clause */
/* The label words of a socket's endpoint, shared by BPF programs and plugins. */
#ifndef BPF_COMMON_ENDPOINT_LABEL_H
#define BPF_COMMON_ENDPOINT_LABEL_H

#include <linux/types.h>

#define ENDPOINT_WORDS 3

/* The address of a local listener, or the remote end of an outgoing connection. */
union endpoint {
	struct {
		__u32 port; /* 0 for a unix socket */
		__u16 is_listener, is_unix;
		union {
			__u32 address[4]; /* IPv6 or IPv4-mapped; zero for a listener */
			__u64 path_hash;  /* of a unix socket: a key of the map socket_paths */
		};
	};
	__u64 words[ENDPOINT_WORDS];
};

#define SOCKET_PATH_SIZE 108

/* NUL-padded. An abstract name starts with a NUL. */
union socket_path {
	char bytes[SOCKET_PATH_SIZE + 1];
	__u64 words[SOCKET_PATH_SIZE / 8 + 1];
};

#endif
