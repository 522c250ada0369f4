/* SPDX-License-Identifier: BSD-2-Clause */
/* The files that the daemon has passed to the helper, indexed by file number. */
#ifndef SYMBOL_HELPER_FILES_H
#define SYMBOL_HELPER_FILES_H

#include "symbol_helper/image.h"
#include "symbol_helper/perf_map.h"

/*
 * Each lookup stores the file number here, so that the daemon can attribute a crash to that file.
 */
extern volatile uint32_t *files_current_number;

/* Takes ownership of `image` or `perf_map`; the other argument is NULL. */
void files_add(uint32_t number, struct image *image, struct perf_map *perf_map);
void files_remove(uint32_t number);

/* Both functions return NULL unless `number` refers to a file of the requested type. */
struct image *files_get_image(uint32_t number);
struct perf_map *files_get_perf_map(uint32_t number);

/*
 * Call after each request. Clears the caches if the heap exceeds CACHE_MAX, and marks perf maps for
 * refresh.
 */
void files_end_request(void);

#endif
