// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/kallsyms.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/sorted.h"

#include <string.h>

#define CHECK_PERIOD_NS (10 * PROBED_SECOND)
/* /proc/kallsyms has no symbol sizes, and no symbol marks the end of a module's last function. */
#define LAST_FUNCTION_MAX 4096
#define FUNCTION_MAX (256 << 10)

static uint32_t add_name(struct kallsyms *table, const char *name, size_t length)
{
	const uint32_t offset = table->names.length;

	probed_text_bytes(&table->names, name, length);
	probed_text_char(&table->names, '\0');
	return offset;
}

/*
 * Excludes function padding, section end markers, and BPF programs, which may have been unloaded.
 */
static bool is_code_symbol(char type, const char *name, const char *module)
{
	return strchr("tTwW", type) && strncmp(name, "__pfx_", strlen("__pfx_")) != 0 &&
	       strncmp(name, "_etext", strlen("_etext")) != 0 &&
	       strncmp(name, "_einittext", strlen("_einittext")) != 0 &&
	       strcmp(module, "[bpf]") != 0;
}

/* Example line: "ffffffffc0401000 t loop_probe\t[loop]" */
static bool parse_line(struct kallsyms *table, char *line, struct kernel_symbol *symbol)
{
	const char *module;
	char *rest, *name;
	size_t length;

	symbol->address = strtoull(line, &rest, 16);
	if (!symbol->address || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return false;
	name = &rest[3];
	name[strcspn(name, "\n")] = '\0';
	length = strcspn(name, "\t");
	module = name + length + (name[length] != '\0');
	symbol->name = is_code_symbol(rest[1], name, module) ? add_name(table, name, length) : 0;
	if (strcmp(table->names.data + symbol->module, module) != 0)
		symbol->module = *module ? add_name(table, module, strlen(module)) : 0;
	return true;
}

/*
 * kallsyms_find() returns the last symbol at an address, so functions sort after section markers
 * such as "__x_text_start".
 */
static int compare_by_address(const void *a, const void *b, void *names)
{
	const struct kernel_symbol *const left = a, *const right = b;

	if (left->address != right->address)
		return left->address > right->address ? 1 : -1;
	if (!left->name || !right->name)
		return !right->name - !left->name;
	return !strstr((char *)names + left->name, "text") -
	       !strstr((char *)names + right->name, "text");
}

void kallsyms_parse(struct kallsyms *table, FILE *stream)
{
	struct kernel_symbol symbol = { 0 };
	size_t line_capacity = 0, capacity = 0;
	AUTO_FREE char *line = NULL;

	table->count = 0;
	probed_text_truncate(&table->names, 0);
	add_name(table, "", 0);
	while (getline(&line, &line_capacity, stream) > 0) {
		if (!parse_line(table, line, &symbol))
			continue;
		table->symbols =
			grow_array(table->symbols, table->count, &capacity, sizeof(symbol));
		table->symbols[table->count++] = symbol;
	}
	table->symbols = reallocate(table->symbols, table->count, sizeof(symbol));
	qsort_r(table->symbols, table->count, sizeof(symbol), compare_by_address,
		table->names.data);
}

void kallsyms_free(struct kallsyms *table)
{
	free(table->symbols);
	probed_text_free(&table->names);
	probed_text_free(&table->modules);
	*table = (struct kallsyms){ 0 };
}

/* Lists each module's name and address, without the reference counts, which change constantly. */
static void list_modules(struct probed_text *modules)
{
	FILE *const stream = fopen("/proc/modules", "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	probed_text_truncate(modules, 0);
	if (!stream)
		return;
	while (getline(&line, &capacity, stream) > 0) {
		probed_text_bytes(modules, line, strcspn(line, " "));
		probed_text_string(modules, strstr(line, " 0x") ?: "");
	}
	fclose(stream);
}

void kallsyms_refresh(struct kallsyms *table)
{
	const uint64_t now = probed_now();
	AUTO_TEXT struct probed_text previous_modules = { 0 };
	FILE *stream;

	if (now < table->next_check)
		return;
	table->next_check = now + CHECK_PERIOD_NS;
	previous_modules = TAKE(table->modules, previous_modules);
	list_modules(&table->modules);
	if (previous_modules.data && !strcmp(previous_modules.data, table->modules.data))
		return;

	stream = fopen("/proc/kallsyms", "re");
	if (stream) {
		kallsyms_parse(table, stream);
		fclose(stream);
	}
	if (!table->count && !previous_modules.data)
		log_warning(
			"kernel frames have no names: /proc/kallsyms needs CAP_SYSLOG, and kernel.kptr_restrict below 2");
}

const struct kernel_symbol *kallsyms_find(const struct kallsyms *table, uint64_t address)
{
	const size_t upper_bound = COUNT_UP_TO(table->symbols, table->count, address, address);
	const struct kernel_symbol *symbol;
	bool is_last;

	if (!upper_bound)
		return NULL;
	symbol = &table->symbols[upper_bound - 1];
	is_last = upper_bound == table->count || symbol[1].module != symbol->module;
	return symbol->name && address - symbol->address <
				       (is_last ? LAST_FUNCTION_MAX : FUNCTION_MAX)
		       ? symbol
		       : NULL;
}
