// SPDX-License-Identifier: BSD-2-Clause
#include <probed/bpf.h>

/* Declare only the fields that are read; libbpf relocates their offsets for the running kernel. */
struct signal_struct {
	struct {
		int counter;
	} live;
} PROBED_KERNEL_TYPE;

struct task_struct {
	struct task_struct *group_leader;
	struct signal_struct *signal;
	__u64 start_time;
	int exit_code;
} PROBED_KERNEL_TYPE;

/*
 * Deduplicates exits: a process's last threads may exit concurrently, and each may read live == 0.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64[2]);
	__type(value, bool);
} counted SEC(".maps");

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	const __u64 start_time = task->group_leader->start_time;
	const __u64 process[2] = { probed_address(task->signal), start_time };
	const int status = task->exit_code;

	if (task->signal->live.counter || !probed_accepts(task) ||
	    bpf_map_update_elem(&counted, process, &(bool){ true }, BPF_NOEXIST))
		return 0;
	/* The arguments are the metric index, the task, the value and the label word. */
	probed_observe(0, task, bpf_ktime_get_ns() - start_time,
		       !status	       ? 0
		       : status & 0x7f ? 2
				       : 1);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
