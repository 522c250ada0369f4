/* SPDX-License-Identifier: BSD-2-Clause */
/* Kernel types and predicates for a thread's signal state. */
#ifndef BPF_COMMON_SIGNALS_H
#define BPF_COMMON_SIGNALS_H

#include "scheduler.h"

#include <asm-generic/errno-base.h>
#include <probed/bpf.h>

#define TASK_STOPPED_TRACED_OR_FROZEN 0x800c
#define JOBCTL_TRAP_FREEZE (1UL << 23)
#define PF_EXITING 0x4
#define SIGNAL_STOP_STOPPED 0x1
#define SIGNAL_GROUP_EXIT 0x4
#define SIG_IGN 1
#define SI_TIMER (-2)
#define SA_ONSTACK 0x08000000
#define SA_NODEFER 0x40000000
#define ARM64_SVC 0xd4000001

struct list_head {
	struct list_head *next;
} PROBED_KERNEL_TYPE;

struct sigset {
	unsigned long sig[1];
} PROBED_KERNEL_TYPE;

struct sigpending {
	struct list_head list;
	struct sigset signal;
} PROBED_KERNEL_TYPE;

struct kernel_siginfo {
	int si_signo, si_code;
} PROBED_KERNEL_TYPE;

struct kmem_cache {
	unsigned int object_size;
} PROBED_KERNEL_TYPE;

struct sigqueue {
	struct list_head list;
	struct kernel_siginfo info;
} PROBED_KERNEL_TYPE;

struct sigaction {
	void *sa_handler;
	unsigned long sa_flags;
	struct sigset sa_mask;
} PROBED_KERNEL_TYPE;

struct k_sigaction {
	struct sigaction sa;
} PROBED_KERNEL_TYPE;

struct signal_struct {
	struct task_struct *curr_target;
	struct sigpending shared_pending;
	unsigned int flags;
} PROBED_KERNEL_TYPE;

struct task_struct {
	unsigned int flags;
	int pid, tgid, exit_signal;
	unsigned long jobctl;
	struct task_struct *group_leader, *real_parent;
	__u64 start_time, self_exec_id;
	struct signal_struct *signal;
	struct sigset blocked, real_blocked;
	struct sigpending pending;
	unsigned long sas_ss_sp, sas_ss_size;
} PROBED_KERNEL_TYPE;

struct pt_regs___user {
	unsigned long sp;
	unsigned long ip, ax, orig_ax;	    /* x86 */
	unsigned long pc, regs[1], orig_x0; /* arm64 */
	int syscallno;
} PROBED_KERNEL_TYPE;

static __always_inline const struct pt_regs___user *get_user_registers(struct task_struct *task)
{
	return (void *)bpf_task_pt_regs(task);
}

static __always_inline __u64 get_user_instruction_pointer(const struct pt_regs___user *registers)
{
#ifdef __TARGET_ARCH_x86
	return registers->ip;
#else
	return registers->pc;
#endif
}

/* Returns whether the signal that is being delivered interrupted a blocking syscall. */
static __always_inline bool was_interrupted(struct task_struct *task)
{
	const struct pt_regs___user *const registers = get_user_registers(task);
#ifdef __TARGET_ARCH_x86
	const int error = -(int)registers->ax;

	return (int)registers->orig_ax >= 0 &&
	       (error == EINTR ||
		(error >= PROBED_ERRNO_INTERRUPTED && error <= PROBED_LAST_RESTART_CODE));
#else
	__u32 instruction;

	/* arm64 has already moved the program counter back to restart the syscall. */
	bpf_probe_read_user(&instruction, sizeof(instruction), (void *)registers->pc);
	return registers->regs[0] == (__u64)-EINTR ||
	       (registers->regs[0] == registers->orig_x0 && instruction == ARM64_SVC);
#endif
}

static __always_inline bool is_in_syscall(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return (int)get_user_registers(task)->orig_ax >= 0;
#else
	return get_user_registers(task)->syscallno >= 0 || was_interrupted(task);
#endif
}

/* Returns whether the current thread is in read(), readv(), preadv2() or rt_sigtimedwait(). */
static __always_inline bool is_in_dequeue_syscall(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	const __u32 number = get_user_registers(task)->orig_ax;
	const bool is_native_match = number == 0 || number == 19 || number == 327 || number == 128;
	const __u32 compat_preadv2 = 378;
#else
	const __u32 number = get_user_registers(task)->syscallno;
	const bool is_native_match = number == 63 || number == 65 || number == 286 || number == 137;
	const __u32 compat_preadv2 = 392;
#endif

	if (!probed_in_compat_syscall(task))
		return is_native_match;
	return number == 3 || number == 145 || number == compat_preadv2 || number == 177 ||
	       number == 421;
}

static __always_inline __u64 get_signal_bit(__u32 signal)
{
	return 1ULL << (signal - 1) % 64;
}

static __always_inline bool is_blocked(const struct task_struct *task, __u32 signal)
{
	return task->blocked.sig[0] & get_signal_bit(signal);
}

/* sigwait() saves the mask in real_blocked while it sleeps, and clears that under the siglock. */
static __always_inline bool is_in_sigwait(const struct task_struct *task, __u32 signal)
{
	return task->real_blocked.sig[0] & get_signal_bit(signal);
}

static __always_inline bool is_stopped(const struct task_struct *task,
				       const struct signal_struct *group)
{
	return probed_task_state(task) & TASK_STOPPED_TRACED_OR_FROZEN ||
	       task->jobctl & JOBCTL_TRAP_FREEZE || group->flags & SIGNAL_STOP_STOPPED;
}

#endif
