// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/python.h"

#include "symbol_helper/elf_file.h"

#include <errno.h>
#include <string.h>

#define CODE_POINT_MAX 0x10ffff

/* Returns the address of the exported symbol `name`, or 0. */
static uint64_t find_exported_symbol(Elf *elf, const char *name)
{
	Elf_Scn *const section = elf_file_find_section(elf, ".dynsym");
	Elf_Data *const table = elf_getdata(section, NULL);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!table || !gelf_getshdr(section, &header))
		return 0;
	for (int i = 0; gelf_getsym(table, i, &symbol); i++)
		if (symbol.st_shndx != SHN_UNDEF &&
		    !strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name))
			return symbol.st_value;
	return 0;
}

/* Returns the major and minor bytes of Py_Version, which exists from 3.11, or 0. */
static unsigned int read_version(Elf *elf)
{
	const uint64_t address = find_exported_symbol(elf, "Py_Version");
	size_t size = 0;
	const uint8_t *const bytes = address ? elf_file_get_bytes(elf, address, &size) : NULL;

	return size >= sizeof(uint32_t) ? bytes[3] << 8 | bytes[2] : 0;
}

/* Free-threaded builds, and Py_TRACE_REFS builds before 3.13, have larger object headers. */
static bool has_standard_objects(Elf *elf)
{
	return !find_exported_symbol(elf, "_Py_DecRefShared") &&
	       !find_exported_symbol(elf, "PyModule_Create2TraceRefs");
}

enum probed_python_layout python_detect_layout(Elf *elf)
{
	const unsigned int version = read_version(elf);

	if (!version || !has_standard_objects(elf))
		return PROBED_PYTHON_NONE;
	switch (version) {
	case 0x030b:
		return PROBED_PYTHON_3_11;
	case 0x030c:
		return PROBED_PYTHON_3_12;
	case 0x030d:
	case 0x030e:
		return PROBED_PYTHON_3_13;
	default:
		return PROBED_PYTHON_NONE;
	}
}

int python_find_entry_frame(struct cursor frames, uint64_t start, uint64_t end)
{
	const char *frame;

	for (int i = 0; (frame = cursor_read_bytes(&frames, sizeof(struct probed_python_frame)));
	     i++) {
		uint64_t address;

		memcpy(&address, frame + offsetof(struct probed_python_frame, address),
		       sizeof(address));
		if (address >= start && address < end)
			return i;
	}
	return -ENOENT;
}

static void append_utf8(struct probed_text *text, uint32_t code_point)
{
	static const uint8_t lead_bytes[] = { 0, 0xc0, 0xe0, 0xf0 };
	int continuation_count = (code_point > 0x7f) + (code_point > 0x7ff) + (code_point > 0xffff);

	probed_text_char(text, (char)(lead_bytes[continuation_count] |
				      code_point >> 6 * continuation_count));
	while (continuation_count--)
		probed_text_char(text,
				 (char)(0x80 | (code_point >> 6 * continuation_count & 0x3f)));
}

static bool is_ascii(const struct probed_python_string *string)
{
	for (size_t i = 0; i < string->size; i++)
		if (!string->data[i] || string->data[i] > 0x7f)
			return false;
	return string->width == 1;
}

/* Returns false if `string` is empty or is not a valid str. */
static bool decode_string(const struct probed_python_string *string, struct probed_text *text)
{
	const size_t width = string->width;

	if (!string->size || string->size > sizeof(string->data) ||
	    (width != 1 && width != 2 && width != 4) || string->size % width)
		return false;
	probed_text_string(text, string->is_truncated ? "..." : "");
	if (is_ascii(string)) {
		probed_text_bytes(text, string->data, string->size);
		return true;
	}
	for (size_t offset = 0; offset < string->size; offset += width) {
		uint32_t code_point = 0;

		memcpy(&code_point, string->data + offset, width);
		if (!code_point || code_point > CODE_POINT_MAX)
			return false;
		append_utf8(text, code_point);
	}
	return true;
}

bool python_decode_frame(struct cursor *frames, struct probed_text *name, struct probed_text *file)
{
	struct probed_python_frame frame;

	probed_text_truncate(name, 0);
	probed_text_truncate(file, 0);
	if (!cursor_copy_bytes(frames, &frame, sizeof(frame)))
		return false;
	if (!decode_string(&frame.name, name)) {
		probed_text_truncate(name, 0);
		return true;
	}
	if (!decode_string(&frame.file, file)) {
		probed_text_truncate(file, 0);
		return true;
	}
	/* From 3.13, a shim frame with this file name checks the result of each __init__(). */
	if (!strcmp(file->data, "__init__"))
		return false;
	probed_text_string(name, " (");
	probed_text_string(name, basename(file->data));
	probed_text_char(name, ')');
	return true;
}
