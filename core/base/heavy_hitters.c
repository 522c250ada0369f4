// SPDX-License-Identifier: BSD-2-Clause
/* A binary min-heap on upper_bound. Indexes start at 1, so the children of i are 2i and 2i+1. */
#include "base/memory.h"

#include <probed/heavy_hitters.h>

static void store_entry(struct probed_heavy_hitters *set, size_t index,
			struct probed_heavy_hitter *entry)
{
	set->heap[index] = entry;
	entry->heap_index = index;
}

static void sift_up(struct probed_heavy_hitters *set, size_t index,
		    struct probed_heavy_hitter *entry)
{
	for (; index > 1 && set->heap[index / 2]->upper_bound > entry->upper_bound; index /= 2)
		store_entry(set, index, set->heap[index / 2]);
	store_entry(set, index, entry);
}

static void sift_down(struct probed_heavy_hitters *set, size_t index,
		      struct probed_heavy_hitter *entry)
{
	for (size_t child; (child = 2 * index) <= set->count; index = child) {
		if (child < set->count &&
		    set->heap[child + 1]->upper_bound < set->heap[child]->upper_bound)
			child++;
		if (set->heap[child]->upper_bound >= entry->upper_bound)
			break;
		store_entry(set, index, set->heap[child]);
	}
	store_entry(set, index, entry);
}

void probed_heavy_hitters_add(struct probed_heavy_hitters *set, struct probed_heavy_hitter *entry,
			      uint64_t weight)
{
	if (entry->heap_index) {
		entry->upper_bound += weight;
		sift_down(set, entry->heap_index, entry);
		return;
	}
	entry->upper_bound = set->max_evicted + weight;
	set->heap = grow_array(set->heap, ++set->count, &set->capacity, sizeof(void *));
	sift_up(set, set->count, entry);
}

struct probed_heavy_hitter *probed_heavy_hitters_evict(struct probed_heavy_hitters *set)
{
	struct probed_heavy_hitter *const evicted = set->heap[1];
	struct probed_heavy_hitter *const last = set->heap[set->count--];

	sift_down(set, 1, last);
	set->max_evicted = evicted->upper_bound;
	evicted->heap_index = 0;
	return evicted;
}

void probed_heavy_hitters_free(struct probed_heavy_hitters *set)
{
	free(set->heap);
	*set = (struct probed_heavy_hitters){ 0 };
}
