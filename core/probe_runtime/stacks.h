/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registers probes with the ring buffer and worker that all stack-collecting probes share. Only the
 * main thread may call these functions.
 */
#ifndef PROBE_RUNTIME_STACKS_H
#define PROBE_RUNTIME_STACKS_H

struct event_base;
struct probe;

/*
 * Call between opening and loading the BPF object of `probe`. A probe that collects no stacks is
 * not registered.
 */
int stacks_open(struct probe *probe, struct event_base *loop);

/* Call after the last read of `probe`. Counts its undelivered stacks as lost. */
void stacks_finish(struct probe *probe);

void stacks_close(struct probe *probe);

/* Returns the number of probes that share the ring buffer. */
int stacks_count_clients(void);

#endif
