/* SPDX-License-Identifier: BSD-2-Clause */
/* BPF programs that the daemon runs on demand, and the gauges of operations in flight. */
#ifndef PROBE_RUNTIME_SCAN_H
#define PROBE_RUNTIME_SCAN_H

struct probe;

/* Runs the `scan` program of each gauge that has one, and sets the gauge to its counts. */
void scan_update_gauges(struct probe *probe);

#endif
