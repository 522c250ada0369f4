// SPDX-License-Identifier: BSD-2-Clause
/* Measures the per-event overhead of each probe. */
#include "bench.h"

ROW(syscall_count, &getppid_loop, "syscall-count = { };", "syscount", 0.42, .only_counts = true)
ROW(syscall_latency, &getppid_loop, "syscall-latency = { };", "syscount -L", 0.5)
ROW(runq, &pipe_ping_pong, "runq = { };", "runqlat", 0.35)
ROW(softirq, &loopback_udp, "softirq = { };", "softirqs -d", 0.9)
ROW(block, &direct_reads, "block = { };", "biolatency -D", 0.5, .in_program_time = true)

ROW(signal_latency, &signal_to_self, "signal-latency = { };", SIGNAL_SCRIPT, 0.4)
ROW(signal_latency_bystander, &pipe_ping_pong, "signal-latency = { };")
ROW(signal_handlers, &signal_to_self,
    "signal-latency = { pid = $PID; handlers = true; handler = '/proc/$PID/exe:do_nothing'; };")
