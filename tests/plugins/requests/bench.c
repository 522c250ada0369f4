// SPDX-License-Identifier: BSD-2-Clause
/* What the requests probe adds to a request, with both its client and its server measured. */
#include "../../bench/bench.h"
#include "../tcp/loads.h"

/* Pairs the same tracepoints: a socket's first arrival with its next send. */
#define PAIRING_SCRIPT                                             \
	"bpftrace -e 'BEGIN { printf(\"Tracing\\n\"); }"           \
	" tracepoint:sock:sk_data_ready /!@arrival[args->skaddr]/" \
	" { @arrival[args->skaddr] = nsecs; }"                     \
	" tracepoint:sock:sock_recv_length /args->ret > 0/"        \
	" { @queue = hist(nsecs - @arrival[args->sk]); }"          \
	" tracepoint:sock:sock_send_length /@arrival[args->sk]/"   \
	" { @latency = hist(nsecs - @arrival[args->sk]); delete(@arrival[args->sk]); }'"

ROW(requests_keep_alive, &tcp_exchanges, "requests = { };", PAIRING_SCRIPT)
ROW(requests_new_connections, &tcp_exchanges_on_new_connections, "requests = { };", PAIRING_SCRIPT)
