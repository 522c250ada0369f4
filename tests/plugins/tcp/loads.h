/* SPDX-License-Identifier: BSD-2-Clause */
/* Benchmark loads on loopback TCP, with both ends in one thread. */
#ifndef PLUGINS_TCP_LOADS_H
#define PLUGINS_TCP_LOADS_H

#include "../../bench/bench.h"

extern const struct load tcp_ping_pong;	    /* an event is a segment */
extern const struct load short_connections; /* an event is a connection without data */

/* An event is a one-byte request and its one-byte reply. */
extern const struct load tcp_exchanges, tcp_exchanges_on_new_connections;

#endif
