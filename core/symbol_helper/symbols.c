// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/symbols.h"

#include "base/memory.h"
#include "base/sorted.h"

#include <errno.h>
#include <string.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

static bool is_function(const GElf_Sym *symbol)
{
	const int type = GELF_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
	       symbol->st_size <= UINT32_MAX;
}

static void add_table(struct symbols *symbols, Elf *elf, Elf_Data *table, size_t strings)
{
	const size_t count = table->d_size / (gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT) ?: 1);
	GElf_Sym entry;

	symbols->list = reallocate(symbols->list, symbols->count + count, sizeof(struct symbol));
	for (size_t i = 0; i < count && gelf_getsym(table, (int)i, &entry); i++) {
		const char *name =
			is_function(&entry) ? elf_strptr(elf, strings, entry.st_name) : "";

		if (name && *name)
			symbols->list[symbols->count++] =
				(struct symbol){ entry.st_value, entry.st_size, entry.st_info,
						 name };
	}
}

void symbols_add_file(struct symbols *symbols, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		Elf_Data *table;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		table = elf_getdata(section, NULL);
		if (table)
			add_table(symbols, elf, table, header.sh_link);
	}
}

static int compare_by_address(const void *a, const void *b)
{
	const struct symbol *const left = a, *const right = b;

	return (left->address > right->address) - (left->address < right->address);
}

void symbols_sort(struct symbols *symbols)
{
	symbols->list = reallocate(symbols->list, symbols->count, sizeof(struct symbol));
	qsort(symbols->list, symbols->count, sizeof(struct symbol), compare_by_address);
}

void symbols_free(struct symbols *symbols)
{
	free(symbols->list);
	*symbols = (struct symbols){ 0 };
}

/* Returns the name's length without a version suffix, such as "@@GLIBC_2.14". */
static size_t get_unversioned_length(const struct symbol *symbol)
{
	return strcspn(symbol->name, "@");
}

static bool is_local(const struct symbol *symbol)
{
	return GELF_ST_BIND(symbol->info) == STB_LOCAL;
}

/*
 * Returns true if alias `a` is closer to the public name than `b`: "read" ranks above
 * "__GI___libc_read".
 */
static bool is_preferred_alias(const struct symbol *a, const struct symbol *b)
{
	const size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");

	if (a_underscores != b_underscores)
		return a_underscores < b_underscores;
	if (is_local(a) != is_local(b))
		return is_local(b);
	if (get_unversioned_length(a) != get_unversioned_length(b))
		return get_unversioned_length(a) < get_unversioned_length(b);
	return strcmp(a->name, b->name) < 0;
}

static const struct symbol *find_containing_symbol(const struct symbols *symbols, uint64_t address)
{
	const struct symbol *const list = symbols->list, *best = NULL;
	const size_t upper_bound = COUNT_UP_TO(list, symbols->count, address, address);

	for (size_t i = upper_bound; i-- && list[i].address == list[upper_bound - 1].address;)
		if (address - list[i].address < (list[i].size ?: 1) &&
		    (!best || is_preferred_alias(&list[i], best)))
			best = &list[i];
	return best;
}

char *symbols_find_name(const struct symbols *symbols, uint64_t address)
{
	const struct symbol *const symbol = find_containing_symbol(symbols, address);
	AUTO_FREE char *unversioned_name =
		symbol ? check_allocation(strndup(symbol->name, get_unversioned_length(symbol)))
		       : NULL;

	if (!unversioned_name)
		return NULL;
	return cplus_demangle(unversioned_name, DMGL_AUTO) ?: TAKE(unversioned_name, NULL);
}

/* Excludes STT_GNU_IFUNC symbols, whose address is the resolver's, not the implementation's. */
static bool is_function_named(const struct symbol *symbol, const char *name, size_t length)
{
	return !strncmp(symbol->name, name, length) && get_unversioned_length(symbol) == length &&
	       GELF_ST_TYPE(symbol->info) == STT_FUNC;
}

int symbols_find_address(const struct symbols *symbols, const char *name, uint64_t *address)
{
	const size_t length = strlen(name);
	const struct symbol *best = NULL;
	bool is_ambiguous = false;

	for (size_t i = 0; i < symbols->count; i++) {
		const struct symbol *const symbol = &symbols->list[i];

		if (!is_function_named(symbol, name, length))
			continue;
		if (!best || is_local(best) > is_local(symbol)) {
			best = symbol;
			is_ambiguous = false;
		} else if (is_local(best) == is_local(symbol) && best->address != symbol->address) {
			is_ambiguous = true;
		}
	}
	if (!best)
		return -ENOENT;
	*address = best->address;
	return is_ambiguous ? -ENOTUNIQ : 0;
}
