/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The function table (pclntab) of a binary built by Go 1.18 or later. Stripped binaries retain this
 * table.
 */
#ifndef SYMBOL_HELPER_GO_TABLE_H
#define SYMBOL_HELPER_GO_TABLE_H

#include "symbol_helper/rule.h"

#include <gelf.h>

/* `bytes` points into the Elf's data. `function_count` is 0 for a binary without a table. */
struct go_table {
	const uint8_t *bytes;
	size_t size;
	uint64_t function_count;
	uint64_t text_start;
	uint64_t names_offset, values_offset, functions_offset;
	uint32_t flags_offset; /* within a function's record */
	uint8_t instruction_size;
};

struct go_function {
	const char *name;
	uint64_t entry;
	uint32_t frame_sizes_offset;
	uint8_t flags;
};

void go_table_load(struct go_table *table, Elf *elf);

/* Returns false unless a table starts at `bytes`. Leaves `text_start` 0. */
bool go_table_parse(struct go_table *table, const uint8_t *bytes, size_t size);

/*
 * `index` must be less than `function_count`. Both functions return false if the record is missing
 * or invalid.
 */
bool go_table_get_function(const struct go_table *table, uint64_t index,
			   struct go_function *function);
bool go_table_find_function(const struct go_table *table, uint64_t address,
			    struct go_function *function);

/*
 * Returns the unwind rule at `address` in `function`, or NULL. The caller frees the rule with
 * free().
 */
struct rule *go_table_make_rule(const struct go_table *table, const struct go_function *function,
				uint64_t address);

#endif
