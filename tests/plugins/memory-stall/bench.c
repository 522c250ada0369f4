// SPDX-License-Identifier: BSD-2-Clause
/* Stalls are rare and slow, so the probe's cost is what it adds to every context switch. */
#include "../../bench/bench.h"

ROW(memory_stall_context_switch, &pipe_ping_pong, "memory-stall = { };")
