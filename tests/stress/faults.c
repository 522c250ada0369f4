// SPDX-License-Identifier: BSD-2-Clause
/* A preloaded library that makes one libc call fail with a resource exhaustion error. */
#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct faults *faults;

__attribute__((constructor)) static void map_faults(void)
{
	const int fd = open(getenv("FAULTS") ?: "", O_RDWR | O_CLOEXEC);

	faults = mmap(NULL, sizeof(*faults), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (faults == MAP_FAILED)
		abort();
	close(fd);
}

static bool is_reload_thread(void)
{
	char name[16] = "";

	prctl(PR_GET_NAME, name);
	return gettid() == getpid() || !strcmp(name, "probed-worker");
}

static bool should_inject_fault(const char *name, int error)
{
	if (!faults || !faults->countdown || !is_reload_thread() || --faults->countdown)
		return false;
	snprintf(faults->failed, sizeof(faults->failed), "%s", name);
	errno = error;
	return true;
}

/*
 * Every argument and result of these calls is passed as one word, so one function type covers all
 * of them.
 */
typedef long call(long a, long b, long c, long d, long e, long f, long g);

#define FALLIBLE(name, condition, error, failure)                                   \
	__attribute__((visibility("default"))) call failing_##name __asm__(#name);  \
	long failing_##name(long a, long b, long c, long d, long e, long f, long g) \
	{                                                                           \
		call *const real = (call *)dlsym(RTLD_NEXT, #name);                 \
                                                                                    \
		if ((condition) && should_inject_fault(#name, error))               \
			return failure;                                             \
		return real(a, b, c, d, e, f, g);                                   \
	}

FALLIBLE(bind, true, ENOMEM, -1)
FALLIBLE(dlopen, !(b & RTLD_NOLOAD), ENOENT, real((long)"/absent.so", b, c, d, e, f, g))
FALLIBLE(epoll_create1, true, EMFILE, -1)
FALLIBLE(epoll_ctl, (int)b == EPOLL_CTL_ADD, ENOMEM, -1)
FALLIBLE(eventfd, true, EMFILE, -1)
FALLIBLE(fcntl, (int)b == F_DUPFD_CLOEXEC, EMFILE, -1)
FALLIBLE(fopen, true, EMFILE, 0)
FALLIBLE(fopen64, true, EMFILE, 0)
FALLIBLE(listen, true, EADDRINUSE, -1)
FALLIBLE(memfd_create, true, EMFILE, -1)
FALLIBLE(mmap, true, ENOMEM, -1)
FALLIBLE(mmap64, true, ENOMEM, -1)
FALLIBLE(open, true, EMFILE, -1)
FALLIBLE(open64, true, EMFILE, -1)
FALLIBLE(pthread_create, true, EAGAIN, EAGAIN)
FALLIBLE(sendfile, true, ENOMEM, -1)
FALLIBLE(setmntent, true, EMFILE, 0)
FALLIBLE(socket, true, EMFILE, -1)
FALLIBLE(syscall, a == SYS_bpf || a == SYS_perf_event_open, ENOMEM, -1)
FALLIBLE(timerfd_create, true, EMFILE, -1)
