/* SPDX-License-Identifier: BSD-2-Clause */
/* Selects how the syscall probes attach. */
#ifndef PLUGINS_COMMON_SYSCALL_HOOKS_H
#define PLUGINS_COMMON_SYSCALL_HOOKS_H

#include <bpf/btf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

/* bpf_run_ctx has members only in a kernel whose recursion guard is per task and not per CPU. */
static inline bool has_per_task_guard(void)
{
	struct btf *const btf = btf__load_vmlinux_btf();
	const int id = btf ? btf__find_by_name_kind(btf, "bpf_run_ctx", BTF_KIND_STRUCT) : 0;
	const bool has_fields = id > 0 && btf_vlen(btf__type_by_id(btf, id));

	btf__free(btf);
	return has_fields;
}

/*
 * Whether a task that is preempted in a tp_btf program makes the other tasks on its CPU skip that
 * program. Programs are preemptible since Linux 7.0, which no BTF type reveals.
 */
static inline bool can_skip_programs(void)
{
	struct utsname kernel;

	return !uname(&kernel) && strtoul(kernel.release, NULL, 10) >= 7 && !has_per_task_guard();
}

/* A classic tracepoint disables preemption around its programs, but costs more and needs tracefs.
 */
static inline bool has_classic_tracepoints(void)
{
	return !eaccess("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", R_OK);
}

#endif
