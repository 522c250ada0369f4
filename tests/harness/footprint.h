/* SPDX-License-Identifier: BSD-2-Clause */
/* The resources that a process holds, and a steady workload, for leak tests. */
#ifndef HARNESS_FOOTPRINT_H
#define HARNESS_FOOTPRINT_H

#include "harness.h"

struct footprint {
	size_t descriptors, threads;
	size_t mappings; /* mappings of BPF maps, perf buffers and plugins */
};

struct footprint get_footprint(const struct process *process);
bool is_footprint_within(const struct process *process, struct footprint limit);

uint64_t get_anonymous_bytes(const struct process *process);

/* A set of BPF program and map ids. Zero-initialize this struct before use. */
struct bpf_object_set {
	size_t count;
	struct {
		bool is_map;
		uint32_t id;
	} all[1 << 16];
};

/* Adds the programs and maps that `process` has open to the set. */
void object_set_add_process(struct bpf_object_set *objects, const struct process *process);
size_t object_set_count_alive(const struct bpf_object_set *objects);

/* A workload that calls getppid() continuously until it is stopped. */
struct steady_load {
	struct process *work;
	volatile bool stop;
	volatile uint64_t calls;
};

struct steady_load *steady_load_start(void); /* the workload starts blocked at its barrier */
uint64_t steady_load_stop(struct steady_load *steady);

#endif
