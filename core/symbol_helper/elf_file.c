// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/elf_file.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

Elf_Scn *elf_file_find_section(Elf *elf, const char *name)
{
	size_t names_index;

	if (elf_getshdrstrndx(elf, &names_index) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *const section_name =
			gelf_getshdr(section, &header)
				? elf_strptr(elf, names_index, header.sh_name)
				: NULL;

		if (section_name && !strcmp(section_name, name) && header.sh_type != SHT_NOBITS)
			return section;
	}
	return NULL;
}

bool elf_file_translate_offset(Elf *elf, uint64_t offset, uint64_t *address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		*address = offset - segment.p_offset + segment.p_vaddr;
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return true;
	}
	return false;
}

static bool find_loaded_segment(Elf *elf, uint64_t address, GElf_Phdr *segment)
{
	for (int i = 0; gelf_getphdr(elf, i, segment); i++)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return true;
	return false;
}

bool elf_file_translate_address(Elf *elf, uint64_t address, uint64_t *offset)
{
	GElf_Phdr segment;

	if (!find_loaded_segment(elf, address, &segment))
		return false;
	*offset = address - segment.p_vaddr + segment.p_offset;
	return true;
}

const uint8_t *elf_file_get_bytes(Elf *elf, uint64_t address, size_t *size)
{
	size_t file_size = 0;
	const char *const file = elf_rawfile(elf, &file_size);
	GElf_Phdr segment;
	uint64_t offset;

	*size = 0;
	if (!file || !find_loaded_segment(elf, address, &segment))
		return NULL;
	offset = address - segment.p_vaddr + segment.p_offset;
	if (offset >= file_size)
		return NULL;
	*size = MIN(file_size - offset, segment.p_vaddr + segment.p_filesz - address);
	return (const uint8_t *)file + offset;
}

uint64_t elf_file_read_pointer(Elf *elf, uint64_t address)
{
	Elf_Data *const relocations = elf_getdata(elf_file_find_section(elf, ".rela.dyn")
							  ?: elf_file_find_section(elf, ".rela"),
						  NULL);
	uint64_t pointer = 0;
	GElf_Rela relocation;
	size_t size;
	const uint8_t *const bytes = elf_file_get_bytes(elf, address, &size);

	if (size >= sizeof(pointer))
		memcpy(&pointer, bytes, sizeof(pointer));
	for (int i = 0; !pointer && gelf_getrela(relocations, i, &relocation); i++)
		if (relocation.r_offset == address && !GELF_R_SYM(relocation.r_info))
			pointer = relocation.r_addend;
	return pointer;
}

/* libdw searches .eh_frame_hdr too, but does not return the function's start address. */
uint64_t elf_file_get_function_offset(Elf *elf, uint64_t address)
{
	static const uint8_t usual_encoding[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4,
						  DW_EH_PE_udata4,
						  DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	enum {
		HEADER_SIZE = 12,
		ROW_SIZE = 8
	};
	GElf_Phdr segment = { 0 };
	const uint8_t *table;
	uint64_t distance = 0;
	size_t size;

	for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; i++)
		if (!gelf_getphdr(elf, i, &segment))
			return 0;
	table = elf_file_get_bytes(elf, segment.p_vaddr, &size);
	size = MIN(size, segment.p_filesz);
	if (size < HEADER_SIZE || memcmp(table, usual_encoding, sizeof(usual_encoding)) != 0)
		return 0;
	for (size_t low = 0, high = (size - HEADER_SIZE) / ROW_SIZE; low < high;) {
		const size_t middle = low + (high - low) / 2;
		int32_t start;

		memcpy(&start, table + HEADER_SIZE + middle * ROW_SIZE, sizeof(start));
		if (segment.p_vaddr + start <= address) {
			distance = address - (segment.p_vaddr + start);
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return distance;
}
