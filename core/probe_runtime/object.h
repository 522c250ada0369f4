/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens, loads and attaches a probe's BPF object. Errors are reported through probed_fail(). */
#ifndef PROBE_RUNTIME_OBJECT_H
#define PROBE_RUNTIME_OBJECT_H

#include "plugin/instance.h"

#include <bpf/libbpf.h>

/* Zero-initialize this struct before use. */
struct object {
	struct bpf_object *bpf;
	struct bpf_link **links;
	size_t link_count;
	struct mapping *mappings;
	const struct bpf_program *skippable_program; /* see probed_ignore_skips() */
	uint64_t misses; /* the recursion misses that object_take_misses() has returned */
};

/*
 * Opens the BPF object, checks its layout version, and sets the constants that the plugin's options
 * name.
 */
int object_open(struct object *object, struct probed_instance *instance);

/*
 * Returns the SDK's map called `name`. The layout check in object_open() guarantees that it exists.
 */
struct bpf_map *object_find_map(const struct object *object, const char *name);

int object_load(struct object *object, struct probed_instance *instance);

/* Maps the array `name` until object_close(). Returns NULL, with errno set, on failure. */
void *object_mmap(struct object *object, const char *name);

int object_attach(struct object *object, struct probed_instance *instance);

/* Returns how many program runs the kernel's recursion guard has skipped since the last call. */
uint64_t object_take_misses(struct object *object);

void object_close(struct object *object);

#endif
