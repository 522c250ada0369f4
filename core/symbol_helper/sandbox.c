// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/sandbox.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define NOBODY 65534

#ifdef __SANITIZE_ADDRESS__
#define MEMORY_MAX RLIM_INFINITY /* ASan's shadow memory would exceed any limit */
#else
#define MEMORY_MAX (1UL << 30)
#endif

static const int allowed_syscalls[] = {
	SCMP_SYS(brk),	   SCMP_SYS(close),   SCMP_SYS(exit_group), SCMP_SYS(fstat),
	SCMP_SYS(madvise), SCMP_SYS(mmap),    SCMP_SYS(mremap),	    SCMP_SYS(munmap),
	SCMP_SYS(pread64), SCMP_SYS(recvmsg), SCMP_SYS(sendmsg),    SCMP_SYS(setitimer),
};

static int drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	const struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/*
	 * If the daemon may not change user, the helper keeps the daemon's UID but drops all
	 * capabilities.
	 */
	if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
	    setresuid(NOBODY, NOBODY, NOBODY) != 0 && errno != EPERM)
		return -errno;
	return syscall(SYS_capset, &header, no_capabilities) == 0 ? 0 : -errno;
}

static int set_process_limits(void)
{
	const struct rlimit memory = { MEMORY_MAX, MEMORY_MAX }, zero_limit = { 0 };

	/* The helper holds other users' stacks, so disable core dumps and ptrace. */
	if (setrlimit(RLIMIT_CORE, &zero_limit) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
		return -errno;
	/* EPERM means that the hard limit is already lower. */
	return setrlimit(RLIMIT_DATA, &memory) == 0 || errno == EPERM ? 0 : -errno;
}

static int install_seccomp_filter(void)
{
	scmp_filter_ctx filter = check_allocation(seccomp_init(SCMP_ACT_ERRNO(EPERM)));
	/* glibc's fstat() uses newfstatat, and libelf validates a descriptor with F_GETFD. */
	int error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1,
				     SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH))
			    ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
						SCMP_A1(SCMP_CMP_EQ, F_GETFD));

	for (size_t i = 0; i < ARRAY_SIZE(allowed_syscalls) && !error; i++)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_syscalls[i], 0);
	error = error ?: seccomp_load(filter);
	seccomp_release(filter);
	return error;
}

int sandbox_enter(void)
{
	return drop_privileges() ?: set_process_limits() ?: install_seccomp_filter();
}
