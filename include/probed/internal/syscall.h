/* SPDX-License-Identifier: BSD-2-Clause */
/* Encodes syscalls and their results as label words. */
#ifndef PROBED_INTERNAL_SYSCALL_H
#define PROBED_INTERNAL_SYSCALL_H

#include <probed/internal/instance.h>

#define PROBED_SYSCALL_WORD(abi, number) ((__u32)(abi)*PROBED_SYSCALL_NUMBERS + (number))

#define PROBED_X86_TS_COMPAT 0x0002
#define PROBED_X32_SYSCALL_BIT 0x40000000
#define PROBED_ARM64_TIF_32BIT (1 << 22)

#define PROBED_MAX_ERRNO 4095

static __always_inline bool probed_in_compat_syscall(const void *task)
{
#ifdef __TARGET_ARCH_x86
	return ((probed_task_t *)task)->thread_info.status & PROBED_X86_TS_COMPAT;
#else
	return ((probed_task_t *)task)->thread_info.flags & PROBED_ARM64_TIF_32BIT;
#endif
}

static __always_inline __u32 probed_syscall(const void *task, long id)
{
	const bool compat = probed_in_compat_syscall(task);
	const __u32 number = id;

	if (!compat && number < PROBED_SYSCALL_INVALID)
		return number;
#ifdef __TARGET_ARCH_x86
	if (!compat && number - PROBED_X32_SYSCALL_BIT < PROBED_SYSCALL_INVALID)
		return PROBED_SYSCALL_WORD(PROBED_SYSCALL_X32, number - PROBED_X32_SYSCALL_BIT);
#endif
	return PROBED_SYSCALL_WORD(compat ? PROBED_SYSCALL_COMPAT : PROBED_SYSCALL_NATIVE,
				   number < PROBED_SYSCALL_INVALID ? number
								   : PROBED_SYSCALL_INVALID);
}

static __always_inline bool probed_syscall_in(const volatile struct probed_syscall_set *set,
					      __u32 syscall)
{
	const __u32 words = sizeof(set->members) / sizeof(set->members[0]);
	__u64 word = syscall / 64;

	if (!set->restricted)
		return true;
	barrier_var(word);
	return set->members[word % words] >> syscall % 64 & 1;
}

static __always_inline bool probed_syscall_is_sigreturn(__u32 syscall)
{
#ifdef __TARGET_ARCH_x86
	if (syscall == 15 || syscall == PROBED_SYSCALL_WORD(PROBED_SYSCALL_X32, 513))
		return true;
#else
	if (syscall == 139)
		return true;
#endif
	return syscall == PROBED_SYSCALL_WORD(PROBED_SYSCALL_COMPAT, 119) ||
	       syscall == PROBED_SYSCALL_WORD(PROBED_SYSCALL_COMPAT, 173);
}

static __always_inline __u32 probed_syscall_errno(__u32 syscall, long result)
{
	const bool narrow = syscall / PROBED_SYSCALL_NUMBERS == PROBED_SYSCALL_COMPAT;
	const __u64 error = -(narrow ? (long)(int)result : result);

	/* Fast path: the result is not an errno as either a 32-bit or a 64-bit value. */
	if ((__u32)result < (__u32)-PROBED_MAX_ERRNO)
		return 0;
	/* sigreturn's result is a restored register of the interrupted code, not an errno. */
	if (error - 1 >= PROBED_MAX_ERRNO || probed_syscall_is_sigreturn(syscall))
		return 0;
	if (error >= PROBED_ERRNO_INTERRUPTED && error <= PROBED_LAST_RESTART_CODE)
		return PROBED_ERRNO_INTERRUPTED;
	return error;
}

#endif
