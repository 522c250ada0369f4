/* SPDX-License-Identifier: BSD-2-Clause */
/* The rule that tells idle waits from harmful ones, and names the latter. */
#ifndef BPF_BURSTS_WAITS_H
#define BPF_BURSTS_WAITS_H

#include "common/scheduler.h"
#include "files.h"
#include "ledger.h"

#define TASK_FROZEN 0x8000

#define FUTEX_COMMAND 0x7f
#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13
/* The word of a mutex that has waiters, in glibc and in the runtimes that follow it. */
#define MUTEX_CONTENDED 2
#define FUTEX_WAITERS 0x80000000
#define OWN_FRAME_BYTES 4096
#define PROVEN_MUTEX_BITS 10

/* A mark older than this was left by a fault that only read ahead, and never waited. */
#define LONGEST_FAULT_CPU_NS (1 * MS)

#ifdef __TARGET_ARCH_x86
struct pt_regs___bursts {
	unsigned long bx, cx, dx, si, di, sp, orig_ax;
} PROBED_KERNEL_TYPE;
#else
struct pt_regs___bursts {
	__u64 regs[31], sp, orig_x0;
	__s32 syscallno;
} PROBED_KERNEL_TYPE;
#endif

struct task_struct___bursts {
	unsigned int in_iowait : 1;
	unsigned int frozen : 1;
} PROBED_KERNEL_TYPE;

const volatile struct rules rules SEC(".rodata.rules");
__u64 proven_mutexes[1 << PROVEN_MUTEX_BITS];

static __always_inline const struct pt_regs___bursts *registers_of(void *task)
{
	return (void *)probed_address((void *)bpf_task_pt_regs(task));
}

/* The first three arguments of the syscall that a thread is in, and that syscall's number. */
#ifdef __TARGET_ARCH_x86
#define ARGUMENT(thread, regs, native, compat)                                     \
	(((thread)->syscall - 1) / PROBED_SYSCALL_NUMBERS == PROBED_SYSCALL_COMPAT \
		 ? BPF_CORE_READ(regs, compat)                                     \
		 : BPF_CORE_READ(regs, native))
#define FIRST_ARGUMENT(thread, regs) ARGUMENT(thread, regs, di, bx)
#define SECOND_ARGUMENT(thread, regs) ARGUMENT(thread, regs, si, cx)
#define THIRD_ARGUMENT(thread, regs) ARGUMENT(thread, regs, dx, dx)
#define SYSCALL_NUMBER(regs) ((int)BPF_CORE_READ(regs, orig_ax))
#else
#define FIRST_ARGUMENT(thread, saved) BPF_CORE_READ(saved, orig_x0)
#define SECOND_ARGUMENT(thread, saved) BPF_CORE_READ(saved, regs[1])
#define THIRD_ARGUMENT(thread, saved) BPF_CORE_READ(saved, regs[2])
#define SYSCALL_NUMBER(saved) BPF_CORE_READ(saved, syscallno)
#endif

static __always_inline void enter_syscall(struct thread *thread, const void *task, long number)
{
	__u64 word = probed_syscall(task, number);

	barrier_var(word);
	thread->unplaced = false;
	thread->syscall = word + 1;
	thread->traits = rules.traits[word % SYSCALL_WORDS];
}

/*
 * Finds out from its registers which syscall a sleeping thread is in. Those of one that is stopped
 * or frozen show the call that it was taken out of.
 */
static __always_inline void place_sleeper(struct thread *thread, void *task, __u32 state)
{
	const struct task_struct___bursts *const t = task;
	const int number = SYSCALL_NUMBER(registers_of(task));

	/* The kernel sets `frozen` for a stop too. */
	if (number >= 0 && !(state & TASK_FROZEN) && !BPF_CORE_READ_BITFIELD_PROBED(t, frozen))
		enter_syscall(thread, task, number);
}

static __always_inline __u64 futex_key(const struct thread *thread, void *task)
{
	return FIRST_ARGUMENT(thread, registers_of(task)) * PROBED_GOLDEN +
	       ((probed_task_t *)task)->tgid;
}

static __always_inline __u64 *proven_mutex(__u64 key)
{
	return &proven_mutexes[key * PROBED_GOLDEN >> (64 - PROVEN_MUTEX_BITS)];
}

/*
 * glibc's mutexes are known by their call, unless the word is near the waiter's own frame, as that
 * of musl's condition variables is. Those, and Rust's and musl's mutexes, must be proven.
 */
static __always_inline bool awaits_mutex(struct thread *thread, void *task)
{
	const struct pt_regs___bursts *const regs = registers_of(task);
	const __u32 command = SECOND_ARGUMENT(thread, regs) & FUTEX_COMMAND;
	const __u32 value = THIRD_ARGUMENT(thread, regs);

	thread->suspect = 0;
	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
		return true;
	if (command == FUTEX_WAIT && value == MUTEX_CONTENDED &&
	    FIRST_ARGUMENT(thread, regs) - BPF_CORE_READ(regs, sp) >= OWN_FRAME_BYTES)
		return true;
	if (value != MUTEX_CONTENDED && !(command == FUTEX_WAIT && value & FUTEX_WAITERS))
		return false;
	thread->suspect = futex_key(thread, task);
	return *proven_mutex(thread->suspect) == thread->suspect;
}

/* The proof: a thread that waited on the word goes on to wake it, as unlocking does. */
static __always_inline void watch_for_unlock(struct thread *thread, void *task)
{
	if (thread->suspect && thread->suspect == futex_key(thread, task) &&
	    (SECOND_ARGUMENT(thread, registers_of(task)) & FUTEX_COMMAND) == FUTEX_WAKE)
		*proven_mutex(thread->suspect) = thread->suspect;
}

/* The cause of the sleep that a task is in, or CAUSE_NONE if it is idle. */
static __always_inline enum cause judge_sleep(struct thread *thread, void *task, __u32 state)
{
	const bool held = probed_state_is_uninterruptible(state);
	const struct task_struct___bursts *const t = task;

	if (thread->unplaced)
		place_sleeper(thread, task, state);
	thread->on_futex = false;
	if (thread->traits & CHOSEN_IDLE)
		return CAUSE_NONE;
	if (held && BPF_CORE_READ_BITFIELD_PROBED(t, in_iowait))
		return thread->syscall ? CAUSE_DISK : CAUSE_FAULTS;
	if (thread->traits & SYNCS)
		return CAUSE_DISK;
	if (held || !thread->syscall)
		return CAUSE_OTHER;
	thread->on_futex = thread->traits & IS_FUTEX && awaits_mutex(thread, task);
	if (thread->on_futex || thread->traits & LOCKS_FILE)
		return CAUSE_LOCK;
	return thread->traits & HOLDS_UP ? CAUSE_OTHER : CAUSE_NONE;
}

/* One call may sleep several times. Once it has waited for a disk, that is what it is about. */
static __always_inline void begin_blocking(struct thread *thread, enum cause cause)
{
	union reason *const reason = &thread->blocked.reason;

	if (!thread->blocked.ns)
		*reason = reason_of(cause, thread->syscall);
	else if (reason->cause == CAUSE_OTHER)
		reason->cause = cause;
	thread->phase = BLOCKED;
}

/* Names and books what the call or fault has been blocked for. `file` is its address, or 0. */
static __always_inline void settle(struct thread *thread, __u64 file, __u64 now)
{
	union reason *const reason = &thread->settled.reason;
	const __u64 cpu_ns = elapsed(thread->io_mark, cpu_mark(thread, now));

	thread->io_mark = 0;
	thread->settled = thread->blocked;
	thread->blocked.ns = 0;
	if (file) {
		reason->file = file_remember(file);
		if (reason->cause == CAUSE_OTHER && reason->file && file_is_on_disk(file))
			reason->cause = CAUSE_DISK;
	}
	/* With a fast disk, preparing the I/O takes as long as waiting for it. */
	if (reason->cause == CAUSE_DISK ||
	    (reason->cause == CAUSE_FAULTS && cpu_ns < LONGEST_FAULT_CPU_NS))
		thread->settled.ns += cpu_ns;
	book_settled(thread);
	note_delay(thread, reason, thread->settled.ns, now);
}

static __always_inline void settle_syscall(struct thread *thread, void *task, __u64 now)
{
	const __u64 file = thread->traits & TAKES_FD
				   ? file_of(task, FIRST_ARGUMENT(thread, registers_of(task)))
				   : 0;

	settle(thread, file, now);
}

static __always_inline __u64 overlap(const struct delay *delay, __u64 since)
{
	const __u64 reach = elapsed(since, delay->end);

	return reach < delay->part.ns ? reach : delay->part.ns;
}

/*
 * Whoever wakes a mutex's waiter has just held it. If one delay of the holder's fills half of the
 * wait, that is the reason for both. If that was a wait for a lock as well, the blame passes on.
 */
static __always_inline void pass_lock(struct thread *holder, struct thread *waiter, __u64 now)
{
	const __u64 wait = elapsed(waiter->since, now);
	const struct delay *const delay =
		overlap(&holder->nap, waiter->since) > wait / 2 ? &holder->nap : &holder->delay;
	const __u64 shared = overlap(delay, waiter->since);
	union reason reason = { .syscall = waiter->syscall, .holder = CAUSE_CPU };
	__u64 own = wait;

	if (shared > wait / 2) {
		reason = delay->part.reason;
		if (reason.cause == CAUSE_LOCK)
			own -= shared;
		else
			reason.holder = reason.cause;
	}
	reason.cause = CAUSE_LOCK;
	if (wait >= waiter->blocked.ns)
		waiter->blocked.reason = reason;
	reason.is_holder = true;
	holder->handed_over = (struct part){ reason, own };
}

#endif
