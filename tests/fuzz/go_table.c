// SPDX-License-Identifier: BSD-2-Clause
/*
 * The input is a Go function table. A valid header is prepended so that fuzzing reaches the lookup
 * code.
 */
#include "symbol_helper/go_table.h"
#include "base/memory.h"

#include <assert.h>
#include <string.h>

#define HEADER_WORDS 9

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE uint64_t *words = allocate(1, HEADER_WORDS * sizeof(uint64_t) + size);
	struct go_function function;
	struct go_table table;

	words[0] = 0x08010000fffffff0 | (size & 1);
	for (size_t i = 1; i < HEADER_WORDS && i < size; i++)
		words[i] = data[i];
	memcpy(words + HEADER_WORDS, data, size);
	if (!go_table_parse(&table, (const uint8_t *)words, HEADER_WORDS * sizeof(uint64_t) + size))
		return 0;
	for (uint64_t address = 0; address < UINT32_MAX; address = 2 * address + 1) {
		if (!go_table_find_function(&table, address, &function))
			continue;
		assert(strlen(function.name) < table.size);
		free(go_table_make_rule(&table, &function, address));
	}
	return 0;
}
