/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's symbol table, read from /proc/kallsyms. */
#ifndef SYMBOLIZE_KALLSYMS_H
#define SYMBOLIZE_KALLSYMS_H

#include <probed/text.h>
#include <stdio.h>

struct kernel_symbol {
	uint64_t address;
	uint32_t name;	 /* offset into `names`; 0 (the empty name) for a non-code symbol */
	uint32_t module; /* offset into `names`; 0 for the core kernel */
};

/* Zero-initialize this struct before use. */
struct kallsyms {
	struct kernel_symbol *symbols;
	size_t count;
	struct probed_text names;
	struct probed_text modules; /* the modules loaded when the table was read */
	uint64_t next_check;
};

void kallsyms_parse(struct kallsyms *table, FILE *stream);
void kallsyms_free(struct kallsyms *table);

/* Reads /proc/kallsyms on first use, and again after a module is loaded or unloaded. */
void kallsyms_refresh(struct kallsyms *table);

/* Returns NULL if no known function contains `address`. */
const struct kernel_symbol *kallsyms_find(const struct kallsyms *table, uint64_t address);

#endif
