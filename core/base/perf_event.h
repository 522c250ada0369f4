/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_PERF_EVENT_H
#define BASE_PERF_EVENT_H

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/*
 * Taking a CPU offline stops its events permanently, even if the CPU comes online again. The
 * read_format of `fd` must be PERF_FORMAT_TOTAL_TIME_ENABLED. Returns false if `fd` is negative.
 */
static inline bool perf_event_is_running(int fd)
{
	struct {
		uint64_t count, time_enabled;
	} first, second;

	return fd >= 0 && read(fd, &first, sizeof(first)) == sizeof(first) &&
	       read(fd, &second, sizeof(second)) == sizeof(second) &&
	       second.time_enabled != first.time_enabled;
}

#endif
