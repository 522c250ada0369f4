// SPDX-License-Identifier: BSD-2-Clause
/*
 * TSan does not intercept pthread_clockjoin_np(), so the TSan build maps it to
 * pthread_timedjoin_np().
 */
#include "base/clock.h"

#include <pthread.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc has reserved ones
int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
			 const struct timespec *until)
{
	const struct timespec wall_deadline =
		make_timespec(until->tv_sec * PROBED_SECOND + until->tv_nsec -
			      clock_read_ns(clock) + clock_get_realtime());

	return pthread_timedjoin_np(thread, result, &wall_deadline);
}
