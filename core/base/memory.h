/* SPDX-License-Identifier: BSD-2-Clause */
/* Allocators that abort on failure (the core's memory use is bounded), and scoped clean-up. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <probed/text.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Aborts the process if `allocated` is NULL; otherwise returns `allocated`. */
void *check_allocation(void *allocated) __attribute__((returns_nonnull));

/* Returns zero-initialized memory. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *reallocate(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
char *copy_string(const char *string) __attribute__((returns_nonnull));
PROBED_PRINTF(1, 2) char *format_string(const char *format, ...) __attribute__((returns_nonnull));

/* Returns `array`, reallocated if necessary so that `*capacity` exceeds `count`. */
void *grow_array(void *array, size_t count, size_t *capacity, size_t size)
	__attribute__((returns_nonnull));

/* `strings` is a NULL-terminated array that owns its elements. An empty array is NULL. */
void strings_append(char ***strings, char *string);
void strings_free(char **strings);

static inline void free_pointee(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_pointee(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

#define AUTO(destructor) __attribute__((cleanup(destructor)))
#define AUTO_FREE AUTO(free_pointee)
#define AUTO_CLOSE AUTO(close_pointee)
#define AUTO_TEXT AUTO(probed_text_free)

/* Returns the value of `variable` and assigns it `replacement`, to transfer ownership. */
#define TAKE(variable, replacement)                      \
	({                                               \
		__typeof__(variable) taken = (variable); \
		(variable) = (replacement);              \
		taken;                                   \
	})

#endif
