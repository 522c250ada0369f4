/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared support for the unit tests. */
#ifndef CORE_UNIT_UNIT_H
#define CORE_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka.h requires all of the headers above. */
#include <cmocka.h>

/* SplitMix64. The sequence is deterministic, so that failures are reproducible. */
static inline uint64_t get_next_random(uint64_t *seed)
{
	uint64_t bits = *seed += 0x9e3779b97f4a7c15ULL;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return bits ^ bits >> 31;
}

/* Returns a value distributed uniformly over the orders of magnitude below 2^bits. */
static inline uint64_t get_random_magnitude(uint64_t *seed, unsigned int bits)
{
	const uint64_t shift = 63 - get_next_random(seed) % bits;

	return get_next_random(seed) >> shift;
}

#endif
