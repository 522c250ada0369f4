// SPDX-License-Identifier: BSD-2-Clause
#include <probed/plugin.h>
#include <sys/random.h>

uint32_t probed_random_below(uint32_t limit)
{
	uint64_t bits;

	/* getrandom() of up to 256 bytes cannot fail once the entropy pool is initialized. */
	return getrandom(&bits, sizeof(bits), 0) == sizeof(bits) ? bits % limit : 0;
}
