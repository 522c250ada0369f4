// SPDX-License-Identifier: BSD-2-Clause
/* The input is parsed as a perf map, /proc/PID/maps, kallsyms and a symbol helper reply. */
#include "base/memory.h"
#include "symbol_helper/perf_map.h"
#include "symbolize/unwind_batch.h"

#include <assert.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes the map in two parts, as a running JIT compiler would. */
static void fuzz_perf_map(const char *text, size_t size)
{
	const int fd = memfd_create("map", 0);
	struct perf_map *const map = perf_map_open(fd);
	const char *name;

	assert(write(fd, text, size / 2) >= 0);
	perf_map_refresh(map);
	assert(write(fd, text + size / 2, size - size / 2) >= 0);
	perf_map_refresh(map);
	name = perf_map_find_name(map, strtoull(text, NULL, 16));
	assert(!name || (*name && strlen(name) <= SYMBOL_NAME_MAX));
	perf_map_close(map);
}

static void fuzz_maps(const char *text)
{
	AUTO(mappings_clear) struct mappings mappings = { 0 };
	AUTO_FREE char *copy = copy_string(text);
	struct mapping mapping;

	for (char *rest = copy; rest;)
		if (mapping_parse(strsep(&rest, "\n"), 0, &mapping))
			mappings_add(&mappings, mapping);
	for (size_t i = 0; i < mappings.count; i++)
		assert(mappings.list[i].start < mappings.list[i].end &&
		       (!i || mappings.list[i - 1].end <= mappings.list[i].start));
}

static void fuzz_kallsyms(char *text, size_t size)
{
	AUTO(kallsyms_free) struct kallsyms table = { 0 };
	FILE *const stream = check_allocation(fmemopen(text, size + 1, "r"));
	const uint64_t address = strtoull(text, NULL, 16) + 1;
	const struct kernel_symbol *symbol;

	kallsyms_parse(&table, stream);
	fclose(stream);
	symbol = kallsyms_find(&table, address);
	assert(!symbol || (symbol->address <= address && symbol->name < table.names.length));
}

static void fuzz_reply(const char *bytes, size_t size)
{
	static const struct probed_stack_record record;
	struct unwind_batch_entry entry = { trace_new(&record, &(struct kallsyms){ 0 }) };
	struct probed_frame buffer[TRACE_DEPTH_MAX];
	size_t count;

	mappings_add(&entry.mappings,
		     (struct mapping){ 0, 4096, 0, mapped_file_new(1, 1, "/a/b", 0) });
	if (unwind_batch_parse_reply(&entry, &(struct cursor){ bytes, size })) {
		trace_set_frame_names(&entry.trace, &(struct cursor){ bytes, size });
		assert(*trace_get_frames(entry.trace, buffer, &count)->name && count);
	}
	mappings_clear(&entry.mappings);
	free(entry.trace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct probed_text text = { 0 };

	probed_text_bytes(&text, data, size);
	fuzz_perf_map(text.data, size);
	fuzz_maps(text.data);
	fuzz_kallsyms(text.data, size);
	fuzz_reply(text.data, size);
	return 0;
}
