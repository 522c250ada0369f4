// SPDX-License-Identifier: BSD-2-Clause
#include "base/memory.h"

#include <probed/plugin.h>
#include <stdio.h>
#include <string.h>

void *check_allocation(void *allocated)
{
	if (!allocated) {
		fputs("probed: out of memory\n", stderr);
		abort();
	}
	return allocated;
}

void *allocate(size_t count, size_t size)
{
	return check_allocation(calloc(count ?: 1, size ?: 1));
}

void *probed_allocate(size_t count, size_t size)
{
	return allocate(count, size);
}

void *reallocate(void *array, size_t count, size_t size)
{
	return check_allocation(reallocarray(array, count ?: 1, size));
}

void *grow_array(void *array, size_t count, size_t *capacity, size_t size)
{
	if (count < *capacity)
		return array;
	*capacity = 2 * count + 16;
	return reallocate(array, *capacity, size);
}

char *copy_string(const char *string)
{
	return check_allocation(strdup(string));
}

char *format_string(const char *format, ...)
{
	struct probed_text text = { 0 };
	va_list args;

	va_start(args, format);
	probed_text_vprintf(&text, format, args);
	va_end(args);
	return text.data;
}

void strings_append(char ***strings, char *string)
{
	size_t count = 0;

	while (*strings && (*strings)[count])
		count++;
	*strings = reallocate(*strings, count + 2, sizeof(char *));
	(*strings)[count] = string;
	(*strings)[count + 1] = NULL;
}

void strings_free(char **strings)
{
	for (char **string = strings; string && *string; string++)
		free(*string);
	free(strings);
}
