/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bounds-checked lookups in an ELF file. Each `address` is a link-time virtual address of the file.
 */
#ifndef SYMBOL_HELPER_ELF_FILE_H
#define SYMBOL_HELPER_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>

/* Returns NULL if `elf` has no section `name`, or if the section is SHT_NOBITS. */
Elf_Scn *elf_file_find_section(Elf *elf, const char *name);

bool elf_file_translate_offset(Elf *elf, uint64_t offset, uint64_t *address);
bool elf_file_translate_address(Elf *elf, uint64_t address, uint64_t *offset);

/*
 * Returns the bytes from `address` to the end of its segment. Returns NULL and sets *size to 0 if
 * no PT_LOAD segment contains `address`.
 */
const uint8_t *elf_file_get_bytes(Elf *elf, uint64_t address, size_t *size);

/*
 * Returns the pointer at `address`, relocated for load address 0, or 0 if `address` is unreadable.
 */
uint64_t elf_file_read_pointer(Elf *elf, uint64_t address);

/*
 * Returns the offset of `address` within its function according to .eh_frame_hdr, or 0 if unknown.
 */
uint64_t elf_file_get_function_offset(Elf *elf, uint64_t address);

#endif
