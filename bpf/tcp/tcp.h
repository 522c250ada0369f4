/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TCP_H
#define TCP_H

enum tcp_metric {
	TCP_CONNECT,
	TCP_RTT,
	TCP_RETRANSMITS,
	TCP_CONNECT_FAILURES,
	TCP_LISTEN_OVERFLOWS,
};

#endif
