/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rate limiters for BPF programs and user space. Each keeps its state in one zero-initialized word,
 * which CPUs may share. `now` is CLOCK_MONOTONIC in nanoseconds.
 */
#ifndef PROBED_RATE_LIMIT_H
#define PROBED_RATE_LIMIT_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#include <stdbool.h>
#endif

/* A window's start is stored in units of 2^20 ns, so that it shares a word with the count. */
#define PROBED_WINDOW_SHIFT 20
#define PROBED_WINDOW_SECOND 954

/* A fixed window: allows `limit` calls in the second that starts at the first of them. */
static inline __attribute__((always_inline)) bool probed_window_acquire(__u64 *window, __u64 now,
									__u64 limit)
{
	const __u64 previous = *(volatile __u64 *)window;
	const __u32 time = now >> PROBED_WINDOW_SHIFT;

	if (time - (__u32)(previous >> 32) > PROBED_WINDOW_SECOND)
		__sync_val_compare_and_swap(window, previous, (__u64)time << 32);
	return (__u32)__sync_fetch_and_add(window, 1) < limit;
}

/*
 * A token bucket, stored as the time at which it will be full again. Returns the nanoseconds until
 * then. A caller allows an operation while that is below its burst length.
 */
static inline __attribute__((always_inline)) __u64 probed_bucket_get_debt(const __u64 *bucket,
									  __u64 now)
{
	const __s64 debt = (__s64)(*(const volatile __u64 *)bucket - now);

	return debt > 0 ? debt : 0;
}

/* `cost_ns` is the number of tokens divided by the rate. */
static inline __attribute__((always_inline)) void probed_bucket_consume(__u64 *bucket, __u64 now,
									__u64 cost_ns)
{
	if (*bucket < now)
		*bucket = now;
	__sync_fetch_and_add(bucket, cost_ns);
}

#endif
