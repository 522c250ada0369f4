// SPDX-License-Identifier: BSD-2-Clause
/* What the tcp probe adds to a segment and to a connection. */
#include "../../bench/bench.h"
#include "loads.h"

/* libbpf-tools' tcprtt and tcpconnlat need fentry or kprobes, which not every kernel has. */
#define RTT_SCRIPT                                       \
	"bpftrace -e 'BEGIN { printf(\"Tracing\\n\"); }" \
	" tracepoint:tcp:tcp_probe { @us[args->dport] = hist(args->srtt); }'"
#define CONNECT_SCRIPT                                                                       \
	"bpftrace -e 'BEGIN { printf(\"Tracing\\n\"); }"                                     \
	" tracepoint:sock:inet_sock_set_state {"                                             \
	" if (args->newstate == 2) { @start[args->skaddr] = nsecs; }"                        \
	" if (args->oldstate == 2) { @ns[args->dport] = hist(nsecs - @start[args->skaddr]);" \
	" delete(@start[args->skaddr]); } }'"

ROW(tcp_segment, &tcp_ping_pong, "tcp = { };", RTT_SCRIPT)
ROW(tcp_segment_by_process, &tcp_ping_pong, "tcp = { by = 'process'; };")
ROW(tcp_connection, &short_connections, "tcp = { };", CONNECT_SCRIPT)
