// SPDX-License-Identifier: BSD-2-Clause
#include "common/syscall_classic.h"

#include <probed/bpf.h>

enum {
	SYSCALL_CALLS
};

const volatile struct probed_syscall_set syscalls;

/* Counts at entry, because exit, exit_group and a permanently blocked call never return. */
static __always_inline void count_entry(long id)
{
	void *const task = probed_current();
	const __u32 syscall = probed_syscall(task, id);

	if (probed_syscall_in(&syscalls, syscall) && probed_accepts(task))
		probed_count(SYSCALL_CALLS, task, 1, syscall);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(count_syscall, void *regs, long id)
{
	count_entry(id);
	return 0;
}

SEC("tracepoint/raw_syscalls/sys_enter")
int count_classic(const struct syscall_event *event)
{
	count_entry(event->id);
	return KEEP_EVENT;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
