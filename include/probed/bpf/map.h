/* SPDX-License-Identifier: BSD-2-Clause */
/* Array maps, and the basic definitions that every BPF program needs. */
#ifndef PROBED_BPF_MAP_H
#define PROBED_BPF_MAP_H

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#include <stdbool.h>
#endif

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <probed/types.h>

/* Marks a struct as a partial view of the kernel type that has its name, without any ___suffix. */
#define PROBED_KERNEL_TYPE __attribute__((preserve_access_index))

/*
 * The SDK's view of a task_struct, which includes `pid`, `tgid` and `comm`. It is a macro because
 * libbpf would look for a typedef of this name in the kernel.
 */
#define probed_task_t const struct task_struct___probed

#define PROBED_ONCE(lvalue) (*(volatile __typeof__(lvalue) *)&(lvalue))

/* A mappable array of one entry, unless the plugin resizes it. The verifier inlines look-ups. */
#define PROBED_ARRAY(name, value_type)             \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, 1);            \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps")

/* One value for each CPU. probed_at(&name, 0) returns that of the current CPU. */
#define PROBED_PER_CPU(name, value_type)                 \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
		__uint(max_entries, 1);                  \
		__type(key, __u32);                      \
		__type(value, value_type);               \
	} name SEC(".maps")

/* Returns the entry at `index`, or NULL if `index` is out of range. */
static __always_inline void *probed_at(void *array, __u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

/* Converts a pointer to an integer. The verifier treats a negated pointer as a scalar. */
static __always_inline __u64 probed_address(const void *pointer)
{
	__u64 address = (__u64)pointer;

	__asm__("%0 = -%0\n%0 = -%0" : "+r"(address));
	return address;
}

#endif
