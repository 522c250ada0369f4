/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Selects which entries of a bounded table to keep, using the Space-Saving algorithm. The caller
 * owns the entries and their values, and adds an evicted entry's value to an overflow entry.
 *
 * If the set has more than N entries at each eviction, every key with more than 1/N of the total
 * weight is in the set, regardless of arrival order, and has lost at most 1/N of the total weight
 * to evictions.
 */
#ifndef PROBED_HEAVY_HITTERS_H
#define PROBED_HEAVY_HITTERS_H

#include <probed/record.h>

/* Embed this struct in the caller's entry, zero-initialized. */
struct probed_heavy_hitter {
	uint64_t upper_bound; /* bound on the key's weight, including evicted weight */
	size_t heap_index;    /* 1-based; 0 if the entry is not in a set */
};

/* Zero-initialize this struct before use. The set is not thread-safe. */
struct probed_heavy_hitters {
	struct probed_heavy_hitter **heap;
	size_t count, capacity;
	uint64_t max_evicted; /* no key outside the set has more weight */
};

/* Adds `weight` to `entry`, and inserts `entry` if not already in `set`. */
PROBED_API void probed_heavy_hitters_add(struct probed_heavy_hitters *set,
					 struct probed_heavy_hitter *entry, uint64_t weight);

/* Removes and returns the entry with the lowest upper bound. The set must not be empty. */
PROBED_API struct probed_heavy_hitter *probed_heavy_hitters_evict(struct probed_heavy_hitters *set);

/* Frees the heap and zeroes `set`, without accessing the entries. */
PROBED_API void probed_heavy_hitters_free(struct probed_heavy_hitters *set);

#endif
