// SPDX-License-Identifier: BSD-2-Clause
#include "harness.h"

#include <time.h>

static uint64_t read_clock(clockid_t clock)
{
	struct timespec time;

	MUST(clock_gettime(clock, &time));
	return time.tv_sec * SECOND + time.tv_nsec;
}

uint64_t get_time_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t get_cpu_time(pid_t pid)
{
	clockid_t clock;

	assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
	return read_clock(clock);
}

void sleep_for_ns(uint64_t ns)
{
	struct timespec left = { .tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND) };

	while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
		continue;
}

void spin_for_ns(uint64_t cpu_ns)
{
	const uint64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;

	/* Reading this clock is a syscall, so most of the time goes to the inner loop. */
	while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

uint64_t scale_timeout(uint64_t ns)
{
	const char *factor = getenv("PROBED_TEST_SLOWDOWN");

	return factor ? ns * strtoull(factor, NULL, 10) : ns;
}
