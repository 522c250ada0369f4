// SPDX-License-Identifier: BSD-2-Clause
#include <probed/bpf.h>
#include <probed/bpf/stack.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

enum {
	CPU_STACKS
};

const volatile __u64 frequency = 1;

struct task_struct___profile {
	void *stack;
} PROBED_KERNEL_TYPE;

/*
 * Hard and soft interrupt handlers run on per-CPU stacks, so the sampled stack pointer is then
 * outside the task's kernel stack, which ends with its saved registers. The preempt count would
 * tell the same, but x86 has it in a per-CPU variable that needs CONFIG_KALLSYMS_ALL.
 */
static __always_inline bool is_in_interrupt(const __u64 *registers, const void *task)
{
	const __u64 stack_pointer = registers[PROBED_STACK_SP];

	return stack_pointer <
		       probed_address(((const struct task_struct___profile *)task)->stack) ||
	       stack_pointer > probed_address((void *)bpf_task_pt_regs((void *)task));
}

SEC("perf_event")
int on_sample(void *ctx)
{
	const void *const task = probed_current();

	if ((!probed_is_idle(task) || is_in_interrupt(ctx, task)) && probed_accepts(task))
		probed_stack_interrupted(ctx, CPU_STACKS, 1000000000 / frequency);
	return 0;
}
