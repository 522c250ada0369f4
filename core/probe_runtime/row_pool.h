/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel's side of one table: its rows, index, free list and bitmap of live rows. Rows are
 * numbered from 0 within the pool. Row 0 is always live, and is in neither index nor free list.
 */
#ifndef PROBE_RUNTIME_ROW_POOL_H
#define PROBE_RUNTIME_ROW_POOL_H

#include "probe_runtime/array.h"

#include <probed/internal/layout.h>

struct probe;

struct row_pool {
	struct probe *probe;
	struct array *shards;
	uint32_t table_id;
	uint32_t row_count, allocated_row_count;
	uint32_t first_shard;
	struct probed_table_layout layout;
};

/* Reserves `series_count` rows and row 0 in the probe's arrays, each with a shard in `shards`. */
void row_pool_init(struct row_pool *pool, struct probe *probe, uint32_t table_id,
		   struct array *shards, uint32_t series_count);

/* Allocates rows until half a segment's are free or all exist. The first call allocates row 0. */
int row_pool_grow(struct row_pool *pool);

/* Returns the first live row at or after `row`, or `pool->row_count` if there is none. */
uint32_t row_pool_find_live(const struct row_pool *pool, uint32_t row);
#define FOR_EACH_LIVE_ROW(row, pool)                                                \
	for (uint32_t row = row_pool_find_live(pool, 0); (row) < (pool)->row_count; \
	     (row) = row_pool_find_live(pool, (row) + 1))

/* The count excludes row 0. */
uint32_t row_pool_count_live(const struct row_pool *pool);

struct probed_row *row_pool_get_row(const struct row_pool *pool, uint32_t row);

/* Returns the shard that `row` uses while it has no per-CPU shard set. */
uint32_t row_pool_get_home_shard(const struct row_pool *pool, uint32_t row);

/* Directs the events of a live row that is still indexed to `shard_count` shards. */
void row_pool_set_shards(const struct row_pool *pool, uint32_t row, uint32_t first_shard,
			 uint32_t shard_count);

/* Removes the row from the index. It stays live: a running program may still write to it. */
void row_pool_unindex(const struct row_pool *pool, uint32_t row);

/* Puts a row that is not indexed on the free list. */
void row_pool_release(const struct row_pool *pool, uint32_t row);

/* Makes the BPF programs send PROBED_RING_WAKEUP after adding `row_count` more rows. */
void row_pool_request_wakeup(const struct row_pool *pool, uint32_t row_count);

#endif
