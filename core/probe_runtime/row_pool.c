// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/row_pool.h"

#include "probe_runtime/probe.h"

#include <sys/param.h>

#define SLOTS_PER_ROW 8
#define BITS_PER_WORD 64

void row_pool_init(struct row_pool *pool, struct probe *probe, uint32_t table_id,
		   struct array *shards, uint32_t series_count)
{
	struct arrays *const arrays = &probe->arrays;
	const bool in_segments = series_count > PROBED_SEGMENT_ENTRIES;
	const uint32_t index_shift = __builtin_clzll((uint64_t)series_count * SLOTS_PER_ROW - 1);
	const uint32_t slot_count = (1U << (64 - index_shift)) + PROBED_INDEX_WINDOW;

	*pool = (struct row_pool){ probe, shards, table_id, series_count + 1 };
	pool->first_shard = array_reserve(shards, pool->row_count, in_segments);
	pool->layout.first_row = array_reserve(&arrays->rows, pool->row_count, in_segments);
	pool->layout.index_shift = index_shift;
	pool->layout.index_base = array_reserve(&arrays->index, slot_count, false);
	pool->layout.bitmap_base =
		array_reserve(&arrays->index, howmany(pool->row_count, BITS_PER_WORD), false);
}

struct probed_row *row_pool_get_row(const struct row_pool *pool, uint32_t row)
{
	return array_get_entry(&pool->probe->arrays.rows, pool->layout.first_row + row);
}

uint32_t row_pool_get_home_shard(const struct row_pool *pool, uint32_t row)
{
	return pool->first_shard + row;
}

static uint64_t *get_bitmap(const struct row_pool *pool)
{
	return array_get_entry(&pool->probe->arrays.index, pool->layout.bitmap_base);
}

static uint64_t *get_index_slot(const struct row_pool *pool, uint32_t row)
{
	return array_get_entry(&pool->probe->arrays.index, row_pool_get_row(pool, row)->slot);
}

uint32_t row_pool_find_live(const struct row_pool *pool, uint32_t row)
{
	for (; row < pool->allocated_row_count; row = roundup(row + 1, BITS_PER_WORD)) {
		const uint64_t bits =
			__atomic_load_n(&get_bitmap(pool)[row / BITS_PER_WORD], __ATOMIC_ACQUIRE) >>
			row % BITS_PER_WORD;

		if (bits)
			return row + __builtin_ctzll(bits);
	}
	return pool->row_count;
}

uint32_t row_pool_count_live(const struct row_pool *pool)
{
	const uint64_t *const bitmap = get_bitmap(pool);
	uint32_t count = 0;

	for (uint32_t i = 0; i < howmany(pool->allocated_row_count, BITS_PER_WORD); i++)
		count += __builtin_popcountll(__atomic_load_n(&bitmap[i], __ATOMIC_RELAXED));
	return count - 1;
}

void row_pool_set_shards(const struct row_pool *pool, uint32_t row, uint32_t first_shard,
			 uint32_t shard_count)
{
	const uint32_t shard_ref = PROBED_SHARD_REF(first_shard, shard_count);

	__atomic_store_n(&row_pool_get_row(pool, row)->shard_ref, shard_ref, __ATOMIC_RELAXED);
	if (row)
		__atomic_store_n(get_index_slot(pool, row),
				 PROBED_INDEX_ENTRY(pool->layout.first_row + row, shard_ref),
				 __ATOMIC_RELAXED);
}

void row_pool_unindex(const struct row_pool *pool, uint32_t row)
{
	__atomic_store_n(get_index_slot(pool, row), 0, __ATOMIC_RELEASE);
}

void row_pool_release(const struct row_pool *pool, uint32_t row)
{
	__u64 *const list = &pool->probe->shared->free_rows[pool->table_id];
	struct probed_row *const kernel_row = row_pool_get_row(pool, row);
	__u64 head = __atomic_load_n(list, __ATOMIC_RELAXED);

	__atomic_fetch_and(&get_bitmap(pool)[row / BITS_PER_WORD], ~(1ULL << row % BITS_PER_WORD),
			   __ATOMIC_RELAXED);
	kernel_row->shard_ref = PROBED_SHARD_REF(row_pool_get_home_shard(pool, row), 1);
	do
		kernel_row->next = head;
	while (!__atomic_compare_exchange_n(
		list, &head, probed_make_free_head(head, pool->layout.first_row + row), false,
		__ATOMIC_RELEASE, __ATOMIC_RELAXED));
}

/* Allocates up to one segment of rows. */
static int allocate_rows(struct row_pool *pool)
{
	const uint32_t first = pool->allocated_row_count;
	const int error =
		array_allocate_entry(&pool->probe->arrays.rows, pool->layout.first_row + first)
			?: array_allocate_entry(pool->shards, pool->first_shard + first);

	if (error)
		return error;
	pool->allocated_row_count = MIN(first + PROBED_SEGMENT_ENTRIES, pool->row_count);
	for (uint32_t row = pool->allocated_row_count - 1; row >= MAX(first, 1); row--)
		row_pool_release(pool, row);
	if (!first) {
		row_pool_set_shards(pool, 0, row_pool_get_home_shard(pool, 0), 1);
		get_bitmap(pool)[0] = 1;
	}
	return 0;
}

int row_pool_grow(struct row_pool *pool)
{
	int error = pool->allocated_row_count ? 0 : allocate_rows(pool);

	while (!error && pool->allocated_row_count < pool->row_count &&
	       pool->allocated_row_count - row_pool_count_live(pool) < PROBED_SEGMENT_ENTRIES / 2)
		error = allocate_rows(pool);
	return error;
}

void row_pool_request_wakeup(const struct row_pool *pool, uint32_t row_count)
{
	__atomic_store_n(&pool->probe->shared->rows_until_wakeup[pool->table_id], row_count,
			 __ATOMIC_RELAXED);
}
