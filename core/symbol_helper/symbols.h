/* SPDX-License-Identifier: BSD-2-Clause */
/* A binary's functions, sorted by address. */
#ifndef SYMBOL_HELPER_SYMBOLS_H
#define SYMBOL_HELPER_SYMBOLS_H

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

struct symbol {
	uint64_t address;
	uint32_t size;
	uint8_t info;	  /* the ELF symbol's st_info */
	const char *name; /* owned by the Elf */
};

/* Zero-initialize this struct before use. */
struct symbols {
	struct symbol *list;
	size_t count;
};

/*
 * Adds the functions in each symbol table of `elf`. Call symbols_sort() after adding the last file.
 */
void symbols_add_file(struct symbols *symbols, Elf *elf);
void symbols_sort(struct symbols *symbols);
void symbols_free(struct symbols *symbols);

/*
 * Returns the demangled name of the function that contains `address`, or NULL. The caller frees the
 * name.
 */
char *symbols_find_name(const struct symbols *symbols, uint64_t address);

/* Returns 0, -ENOENT, or -ENOTUNIQ if several functions of equal binding are called `name`. */
int symbols_find_address(const struct symbols *symbols, const char *name, uint64_t *address);

#endif
