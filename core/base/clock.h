/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <probed/plugin.h>
#include <sys/time.h>
#include <time.h>

uint64_t clock_read_ns(clockid_t clock);

/* Returns nanoseconds since the epoch. */
uint64_t clock_get_realtime(void);

/* Converts `time` from the clock of probed_now() to nanoseconds since the epoch. */
uint64_t clock_convert_to_realtime(uint64_t time);

static inline uint64_t timespec_get_ns(struct timespec time)
{
	return time.tv_sec * PROBED_SECOND + time.tv_nsec;
}

static inline struct timeval make_timeval(uint64_t ns)
{
	return (struct timeval){ (time_t)(ns / PROBED_SECOND),
				 (long)(ns % PROBED_SECOND / PROBED_US) };
}

static inline struct timespec make_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / PROBED_SECOND), (long)(ns % PROBED_SECOND) };
}

/* Sleeps for `ns` nanoseconds, resuming after signal handlers. */
void sleep_ns(uint64_t ns);

#endif
