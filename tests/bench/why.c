// SPDX-License-Identifier: BSD-2-Clause
/* Measures the overhead of the bursts probe on the traced process and on other processes. */
#include "bench.h"

#define TRACED "bursts = { pid = $PID; };"
#define UNTRACED "bursts = { comm = 'nobody-here'; };"

ROW(bursts_syscall, &getppid_loop, TRACED)
ROW(bursts_switch, &pipe_ping_pong, TRACED)
ROW(bursts_syscall_bystander, &getppid_loop, UNTRACED)
ROW(bursts_switch_bystander, &pipe_ping_pong, UNTRACED)

/* Measures both probes that `probed why` uses. */
ROW(why_switch, &pipe_ping_pong, TRACED " runq = { pid = $PID; blame = true; };")
