// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/stack_table.h"

#include "base/memory.h"
#include "model/series.h"
#include "probe_runtime/probe.h"

#include <uthash.h>

/* A profile has far more distinct stacks than a metric has series, and each lasts one interval. */
#define STACKS_PER_SERIES 16

struct stack_entry {
	const struct probed_series *series;
	uint64_t value; /* accumulated since the entry was inserted */
	struct probed_heavy_hitter heavy_hitter;
	UT_hash_handle hh;
};

static void format_filter(struct probed_text *text, struct probed_filter filter)
{
	probed_text_printf(text, "pid=%d children=%d comm=", filter.pid,
			   filter.pid && filter.children);
	probed_text_json(text, filter.comm ?: "");
	probed_text_string(text, " cgroup=");
	probed_text_json(text, filter.cgroup ?: "");
}

static struct stack_entry *get_entry(struct stack_table *table, const struct probed_series *stack)
{
	struct stack_entry *entry;

	series_build_key(stack, &table->key);
	HASH_FIND(hh, table->entries, table->key.data, table->key.length, entry);
	if (entry)
		return entry;
	entry = allocate(1, sizeof(*entry));
	entry->series = series_new(stack, &table->key);
	HASH_ADD_KEYPTR(hh, table->entries, series_get_key(entry->series), table->key.length,
			entry);
	return entry;
}

static void remove_entry(struct stack_table *table, struct stack_entry *entry)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash */
	HASH_DEL(table->entries, entry);
	series_release(entry->series);
	free(entry);
}

void stack_table_add(struct probe *probe, uint32_t metric, struct probed_series stack,
		     uint64_t value, overflow_lookup *get_overflow)
{
	const struct probed_instance *const instance = probe->instance;
	struct stack_table *const table = &probe->stacks[metric];
	struct stack_entry *entry;

	if (!table->filter.length)
		format_filter(&table->filter, probed_filter(instance));
	stack.filter = table->filter.data;
	entry = get_entry(table, &stack);
	entry->value += value;
	probed_heavy_hitters_add(&table->heavy_hitters, &entry->heavy_hitter, value);
	if (table->heavy_hitters.count <= instance->common.max_series * STACKS_PER_SERIES)
		return;

	entry = container_of(probed_heavy_hitters_evict(&table->heavy_hitters), struct stack_entry,
			     heavy_hitter);
	accumulator_record(get_overflow(probe, metric, *entry->series), entry->value);
	remove_entry(table, entry);
}

void stack_table_flush(struct stack_table *table, struct store *store)
{
	while (table->entries) {
		accumulator_record(store_get_series(store, table->entries->series),
				   table->entries->value);
		remove_entry(table, table->entries);
	}
	stack_table_free(table);
}

void stack_table_free(struct stack_table *table)
{
	while (table->entries)
		remove_entry(table, table->entries);
	probed_heavy_hitters_free(&table->heavy_hitters);
	probed_text_free(&table->key);
	probed_text_free(&table->filter);
}
