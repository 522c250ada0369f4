// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/image.h"

#include "base/memory.h"
#include "symbol_helper/elf_file.h"
#include "symbol_helper/epilogue.h"
#include "symbol_helper/go_table.h"
#include "symbol_helper/symbols.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/auxv.h>

#define MINI_DEBUG_MAX (256 << 20)

struct image {
	Elf *elf;
	Elf *debug;
	/* The fields below are initialized on first use. */
	bool indexed;
	char *mini_debug_bytes;
	Elf *mini_debug;
	struct symbols symbols;
	struct go_table go_table;
	enum probed_python_layout python_layout;
	bool is_native; /* built for this architecture */
	Dwarf_CFI *tables;
	Dwarf *debug_frame_owner; /* opened only if .eh_frame lacks an address */
	struct site *sites;
};

static Elf *map_elf(int fd)
{
	Elf *const elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

	if (elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0)
		return elf;
	elf_end(elf);
	return NULL;
}

static struct image *image_new(Elf *elf)
{
	struct image *const image = elf ? allocate(1, sizeof(*image)) : NULL;

	if (image)
		image->elf = elf;
	return image;
}

struct image *image_open(int fd)
{
	elf_version(EV_CURRENT);
	return image_new(map_elf(fd));
}

/* All 64-bit processes map the same vDSO as the helper. */
struct image *image_open_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	Elf64_Ehdr *const header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!header)
		return NULL;
	elf_version(EV_CURRENT);
	return image_new(
		elf_memory((char *)header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)));
}

void image_clear_cache(struct image *image)
{
	struct site *site = image->sites, *next;

	HASH_CLEAR(hh, image->sites);
	for (; site; site = next) {
		next = site->hh.next;
		free(site->name);
		free(site->rule);
		free(site);
	}
	symbols_free(&image->symbols);
	dwarf_cfi_end(image->tables);
	dwarf_end(image->debug_frame_owner);
	elf_end(image->mini_debug);
	free(image->mini_debug_bytes);
	*image = (struct image){ .elf = image->elf, .debug = image->debug };
}

void image_close(struct image *image)
{
	if (!image)
		return;
	image_clear_cache(image);
	elf_end(image->debug);
	elf_end(image->elf);
	free(image);
}

static void format_build_id(Elf *elf, struct debug_file_info *debug_info)
{
	const void *id;
	const ssize_t length = dwelf_elf_gnu_build_id(elf, &id);

	if (length <= 0 || 2 * (size_t)length >= sizeof(debug_info->build_id))
		return;
	for (ssize_t i = 0; i < length; i++)
		snprintf(&debug_info->build_id[2 * i], 3, "%02x", ((const uint8_t *)id)[i]);
}

void image_get_debug_file_info(const struct image *image, struct debug_file_info *debug_info)
{
	GElf_Word checksum;

	*debug_info = (struct debug_file_info){ 0 };
	if (elf_file_find_section(image->elf, ".symtab"))
		return;
	format_build_id(image->elf, debug_info);
	snprintf(debug_info->link, sizeof(debug_info->link), "%s",
		 dwelf_elf_gnu_debuglink(image->elf, &checksum) ?: "");
}

static bool is_matching_debug_file(Elf *elf, Elf *debug)
{
	struct debug_file_info binary_info = { 0 }, debug_file_info = { 0 };
	GElf_Word checksum;
	const char *bytes;
	size_t size;

	format_build_id(elf, &binary_info);
	format_build_id(debug, &debug_file_info);
	if (*binary_info.build_id)
		return !strcmp(binary_info.build_id, debug_file_info.build_id);
	bytes = elf_rawfile(debug, &size);
	return bytes && dwelf_elf_gnu_debuglink(elf, &checksum) &&
	       lzma_crc32((const uint8_t *)bytes, size, 0) == checksum;
}

int image_add_debug_file(struct image *image, int fd)
{
	Elf *const debug = map_elf(fd);

	if (!debug || !elf_file_find_section(debug, ".symtab") ||
	    !is_matching_debug_file(image->elf, debug)) {
		elf_end(debug);
		return -ENOEXEC;
	}
	image_clear_cache(image);
	elf_end(image->debug);
	image->debug = debug;
	return 0;
}

/* MiniDebugInfo: a section holds an xz-compressed ELF file with the local symbols. */
static void open_mini_debug(struct image *image)
{
	const Elf_Data *const compressed =
		elf_rawdata(elf_file_find_section(image->elf, ".gnu_debugdata"), NULL);
	lzma_ret result = LZMA_BUF_ERROR;
	size_t size = 0;

	if (!compressed || !compressed->d_size)
		return;
	for (size_t capacity = 8 * compressed->d_size;
	     result == LZMA_BUF_ERROR && capacity <= MINI_DEBUG_MAX; capacity *= 4) {
		uint64_t memory_limit = MINI_DEBUG_MAX;
		size_t consumed = 0;

		image->mini_debug_bytes = reallocate(image->mini_debug_bytes, capacity, 1);
		result = lzma_stream_buffer_decode(
			&memory_limit, 0, NULL, compressed->d_buf, &consumed, compressed->d_size,
			(uint8_t *)image->mini_debug_bytes, &size, capacity);
	}
	if (result == LZMA_OK)
		image->mini_debug = elf_memory(image->mini_debug_bytes, size);
}

static void build_index(struct image *image)
{
	GElf_Ehdr header;

	if (image->indexed)
		return;
	image->indexed = true;
	if (!image->debug)
		open_mini_debug(image);
	symbols_add_file(&image->symbols, image->elf);
	symbols_add_file(&image->symbols, image->debug ?: image->mini_debug);
	symbols_sort(&image->symbols);
	go_table_load(&image->go_table, image->elf);
	image->python_layout = python_detect_layout(image->elf);
	image->is_native = gelf_getehdr(image->elf, &header) && header.e_machine == MACHINE;
	if (image->is_native)
		image->tables = dwarf_getcfi_elf(image->elf);
}

static Dwarf_CFI *get_debug_frame(struct image *image)
{
	Elf *const owner =
		elf_file_find_section(image->elf, ".debug_frame") ? image->elf : image->debug;

	if (!image->debug_frame_owner && elf_file_find_section(owner, ".debug_frame"))
		image->debug_frame_owner = dwarf_begin_elf(owner, DWARF_C_READ, NULL);
	return dwarf_getcfi(image->debug_frame_owner);
}

static void describe_site(struct image *image, struct site *site, bool is_return_address)
{
	struct go_function go_function;
	uint64_t address;

	if (!elf_file_translate_offset(image->elf, site->offset, &address))
		return;
	build_index(image);
	if (go_table_find_function(&image->go_table, address, &go_function)) {
		site->name = copy_string(go_function.name);
		if (image->is_native)
			site->rule = go_table_make_rule(&image->go_table, &go_function, address);
	} else {
		site->name = symbols_find_name(&image->symbols, address);
	}
	if (site->rule || !image->is_native)
		return;
	site->rule = rule_compile(image->tables, address);
	/*
	 * Use the function's start, so that all addresses in a function without a symbol map to one
	 * frame.
	 */
	if (site->rule && !site->name)
		site->function -= elf_file_get_function_offset(image->elf, address);
	site->rule = site->rule
			     ?: rule_compile(get_debug_frame(image), address)
			     ?: epilogue_infer_rule(image->elf, address + is_return_address,
						    is_return_address);
}

const struct site *image_get_site(struct image *image, uint64_t offset, bool is_return_address)
{
	struct site *site;

	HASH_FIND(hh, image->sites, &offset, sizeof(offset), site);
	if (!site) {
		site = allocate(1, sizeof(*site));
		site->function = site->offset = offset;
		describe_site(image, site, is_return_address);
		HASH_ADD(hh, image->sites, offset, sizeof(offset), site);
	}
	return site;
}

enum call_site image_classify_call_site(struct image *image, uint64_t offset)
{
	uint64_t address;

	if (!elf_file_translate_offset(image->elf, offset, &address) ||
	    !epilogue_is_after_call(image->elf, address + 1))
		return CALL_SITE_NONE;
	return epilogue_is_after_outermost_call(image->elf, address + 1) ? CALL_SITE_OUTERMOST
									 : CALL_SITE_ORDINARY;
}

enum probed_python_layout image_get_python_layout(struct image *image)
{
	build_index(image);
	return image->python_layout;
}

static int find_go_function(const struct go_table *table, const char *name, uint64_t *address)
{
	struct go_function function;

	for (uint64_t i = 0; i < table->function_count; i++) {
		if (go_table_get_function(table, i, &function) && !strcmp(function.name, name)) {
			*address = function.entry;
			return 0;
		}
	}
	return -ENOENT;
}

int image_find_function(struct image *image, const char *name, uint64_t *offset)
{
	uint64_t address;
	int error;

	build_index(image);
	error = symbols_find_address(&image->symbols, name, &address);
	if (error == -ENOENT)
		error = find_go_function(&image->go_table, name, &address);
	return error ?: elf_file_translate_address(image->elf, address, offset) ? 0 : -ENOENT;
}
