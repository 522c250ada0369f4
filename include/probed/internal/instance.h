/* SPDX-License-Identifier: BSD-2-Clause */
/* An instance's settings, counting phase and loss counters. */
#ifndef PROBED_INTERNAL_INSTANCE_H
#define PROBED_INTERNAL_INSTANCE_H

#include <probed/internal/kernel.h>
#include <probed/internal/layout.h>

const volatile struct probed_settings probed_settings SEC(".rodata.probed") = {
	.layout = PROBED_LAYOUT,
};
struct probed_shared probed_shared SEC(".data.probed");

/* The generation that counts on each CPU. The map is shared with the instance's predecessor. */
PROBED_PER_CPU(probed_active_generation, __u32);

/*
 * During a reload, the old and then the new programs run for each event. A store from user space
 * could land between the two, so the old program advances `probed_active_generation` itself.
 */
static __noinline bool probed_is_active_generation(__u32 phase)
{
	__u32 *const active_generation = probed_at(&probed_active_generation, 0);

	if (!active_generation)
		return false;
	if (phase == PROBED_HANDING_OVER)
		*active_generation = probed_settings.generation + 1;
	return phase == PROBED_TAKING_OVER && *active_generation == probed_settings.generation;
}

static __always_inline bool probed_counting(void)
{
	const __u32 phase = PROBED_ONCE(probed_shared.phase);

	return phase == PROBED_COUNTING || probed_is_active_generation(phase);
}

static __always_inline bool probed_attached(void)
{
	return PROBED_ONCE(probed_shared.phase) != PROBED_OFF;
}

static __always_inline __u64 probed_get_successor_start(void)
{
	return probed_shared.successor_since;
}

static __always_inline void probed_lose_many(enum probed_loss reason, __u64 count)
{
	__sync_fetch_and_add(&probed_shared.lost[reason], count);
}

static __always_inline void probed_lose(enum probed_loss reason)
{
	probed_lose_many(reason, 1);
}

#endif
