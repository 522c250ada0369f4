// SPDX-License-Identifier: BSD-2-Clause
/* What finding a request's cgroup adds to the block probe. */
#include "../../bench/bench.h"

ROW(block_by_cgroup, &direct_reads, "block = { by = 'cgroup'; };", .plain = "block = { };",
    .in_program_time = true)
