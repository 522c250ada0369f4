// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/go_table.h"

#include "base/memory.h"
#include "symbol_helper/elf_file.h"

#include <probed/option.h>
#include <string.h>

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* The offset of runtime.moduledata.text. */
#define MODULE_TEXT_OFFSET (22 * sizeof(uint64_t))

/* Offsets in runtime._func. Go 1.20 added a word before the flags. */
#define FUNCTION_NAME_OFFSET 4
#define FUNCTION_FRAME_SIZES_OFFSET 16
#define FUNCTION_FLAGS_OFFSET_1_18 37
#define FUNCTION_FLAGS_OFFSET_1_20 41

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

/* Mirrors runtime.pcHeader. */
struct header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t function_count, file_count, text_start;
	uint64_t names_offset, units_offset, files_offset, values_offset, functions_offset;
};

/* Mirrors runtime.functab. A sentinel row after the last function holds the end of the text. */
struct function_row {
	uint32_t entry_offset, record_offset;
};

static bool read_bytes(const struct go_table *table, uint64_t offset, void *destination,
		       size_t size)
{
	if (offset > table->size || size > table->size - offset)
		return false;
	memcpy(destination, table->bytes + offset, size);
	return true;
}

bool go_table_parse(struct go_table *table, const uint8_t *bytes, size_t size)
{
	struct header header;

	*table = (struct go_table){ bytes, size };
	if (!read_bytes(table, 0, &header, sizeof(header)) ||
	    (header.magic != MAGIC_GO_1_18 && header.magic != MAGIC_GO_1_20) ||
	    header.pointer_size != sizeof(uint64_t) || header.functions_offset >= table->size ||
	    header.names_offset >= header.values_offset ||
	    header.values_offset >= header.functions_offset ||
	    header.function_count >=
		    (table->size - header.functions_offset) / sizeof(struct function_row))
		return false;
	table->function_count = header.function_count;
	table->names_offset = header.names_offset;
	table->values_offset = header.values_offset;
	table->functions_offset = header.functions_offset;
	table->instruction_size = header.instruction_size;
	table->flags_offset = header.magic == MAGIC_GO_1_18 ? FUNCTION_FLAGS_OFFSET_1_18
							    : FUNCTION_FLAGS_OFFSET_1_20;
	return true;
}

/* Since Go 1.26, the text start address is in the module data instead of the header. */
static uint64_t find_text_start(Elf *elf, uint64_t header_address)
{
	GElf_Shdr module;

	return elf_file_read_pointer(elf, header_address + offsetof(struct header, text_start))
		       ?: gelf_getshdr(elf_file_find_section(elf, ".go.module"), &module)
			  ? elf_file_read_pointer(elf, module.sh_addr + MODULE_TEXT_OFFSET)
			  : 0;
}

static bool search_section(struct go_table *table, Elf *elf, Elf_Scn *section)
{
	const Elf_Data *const data = elf_rawdata(section, NULL);
	GElf_Shdr header;

	if (!data || !data->d_buf || !gelf_getshdr(section, &header))
		return false;
	for (size_t offset = 0; offset < data->d_size; offset += sizeof(uint64_t)) {
		if (go_table_parse(table, (const uint8_t *)data->d_buf + offset,
				   data->d_size - offset)) {
			table->text_start = find_text_start(elf, header.sh_addr + offset);
			return table->text_start;
		}
	}
	return false;
}

/* In a position-independent binary, an external linker merges the table into .data.rel.ro. */
void go_table_load(struct go_table *table, Elf *elf)
{
	if (elf_file_find_section(elf, ".go.buildinfo"))
		for (const char *const *name =
			     PROBED_NAMES(".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro");
		     *name; name++)
			if (search_section(table, elf, elf_file_find_section(elf, *name)))
				return;
	*table = (struct go_table){ 0 };
}

static struct function_row get_row(const struct go_table *table, uint64_t index)
{
	struct function_row row = { 0 };

	read_bytes(table, table->functions_offset + index * sizeof(row), &row, sizeof(row));
	return row;
}

bool go_table_get_function(const struct go_table *table, uint64_t index,
			   struct go_function *function)
{
	const struct function_row row = get_row(table, index);
	const uint64_t record = table->functions_offset + row.record_offset;
	uint64_t name;
	uint32_t name_offset;

	if (!read_bytes(table, record + FUNCTION_NAME_OFFSET, &name_offset, sizeof(name_offset)) ||
	    !read_bytes(table, record + FUNCTION_FRAME_SIZES_OFFSET, &function->frame_sizes_offset,
			sizeof(function->frame_sizes_offset)) ||
	    !read_bytes(table, record + table->flags_offset, &function->flags, 1))
		return false;
	name = table->names_offset + name_offset;
	if (name >= table->size || !memchr(table->bytes + name, '\0', table->size - name))
		return false;
	function->name = (const char *)table->bytes + name;
	function->entry = table->text_start + row.entry_offset;
	return true;
}

bool go_table_find_function(const struct go_table *table, uint64_t address,
			    struct go_function *function)
{
	const uint64_t offset = address - table->text_start;
	uint64_t low = 0, high = table->function_count;

	if (!high || offset < get_row(table, 0).entry_offset ||
	    offset >= get_row(table, high).entry_offset)
		return false;
	while (high - low > 1) {
		const uint64_t middle = low + (high - low) / 2;

		if (get_row(table, middle).entry_offset <= offset)
			low = middle;
		else
			high = middle;
	}
	return go_table_get_function(table, low, function);
}

static bool read_varint(const struct go_table *table, uint64_t *offset, uint32_t *value)
{
	uint8_t byte = 0x80;

	*value = 0;
	for (int shift = 0; byte & 0x80; shift += 7) {
		if (shift > 28 || !read_bytes(table, (*offset)++, &byte, 1))
			return false;
		*value |= (uint32_t)(byte & 0x7f) << shift;
	}
	return true;
}

/*
 * The pcsp table is a list of varint pairs: a zigzag-encoded frame size delta and an instruction
 * count.
 */
static int64_t find_frame_size(const struct go_table *table, const struct go_function *function,
			       uint64_t address)
{
	uint64_t offset = table->values_offset + function->frame_sizes_offset;
	uint64_t end = function->entry;
	uint32_t delta, length;
	int64_t size = -1;

	while (function->frame_sizes_offset && read_varint(table, &offset, &delta) && delta &&
	       read_varint(table, &offset, &length)) {
		size += (int32_t)(-(delta & 1) ^ delta >> 1);
		end += (uint64_t)length * table->instruction_size;
		if (address < end)
			return size;
	}
	return -1;
}

static bool is_named(const struct go_function *function, const char *const *names)
{
	while (*names && strcmp(function->name, *names) != 0)
		names++;
	return *names;
}

static enum rule_kind classify_function(const struct go_function *function, int64_t frame_size)
{
	/* sigtramp runs on the signal stack and is called by the kernel. */
	if (is_named(function, PROBED_NAMES("runtime.sigtramp")))
		return RULE_UNKNOWN_CALLER;
	/* mcall switches from the goroutine to the scheduler and does not return. */
	if (function->flags & FLAG_TOP_FRAME || is_named(function, PROBED_NAMES("runtime.mcall")))
		return RULE_OUTERMOST;
	if (is_named(function, PROBED_NAMES("runtime.systemstack", "runtime.asmcgocall")))
		return RULE_GO_SYSTEM_STACK;
	if (is_named(function, PROBED_NAMES("runtime.morestack")))
		return RULE_GO_STACK_GROWTH;
	if (is_named(function, PROBED_NAMES("runtime.systemstack_switch")))
		return RULE_HIDDEN_CALL;
	/* A signal handler injects these calls. */
	if (is_named(function, PROBED_NAMES("runtime.asyncPreempt", "runtime.sigpanic0")))
		return RULE_INJECTED_CALL;
	/*
	 * A function that writes SP, for example around a vDSO call, needs the frame pointer. If
	 * frame_size is 0, as in clone, the stack is unchanged.
	 */
	return function->flags & FLAG_WRITES_SP && frame_size ? RULE_FRAME_POINTER : RULE_CALL;
}

struct rule *go_table_make_rule(const struct go_table *table, const struct go_function *function,
				uint64_t address)
{
	const int64_t size = find_frame_size(table, function, address);
	struct frame_layout layout = { 0 };

	if (size < 0)
		return NULL;
#ifdef __x86_64__
	layout.frame_address = (struct location){ REGISTER_SP, size + 8 };
	layout.saved[REGISTER_RETURN] = (struct location){ REGISTER_SP, size };
	if (size)
		layout.saved[REGISTER_FP] = (struct location){ REGISTER_SP, size - 8 };
#else
	layout.frame_address = (struct location){ REGISTER_SP, size };
	if (size)
		layout.saved[REGISTER_RETURN] = (struct location){ REGISTER_SP, 0 };
#endif
	return rule_compile_layout(&layout, classify_function(function, size));
}
