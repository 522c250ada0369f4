// SPDX-License-Identifier: BSD-2-Clause
#include "base/clock.h"

#include <errno.h>
#include <time.h>

uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_get_ns(now);
}

uint64_t probed_now(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

uint64_t clock_get_realtime(void)
{
	return clock_read_ns(CLOCK_REALTIME);
}

uint64_t clock_convert_to_realtime(uint64_t time)
{
	return clock_get_realtime() - (probed_now() - time);
}

void sleep_ns(uint64_t ns)
{
	const struct timespec until = make_timespec(probed_now() + ns);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}
