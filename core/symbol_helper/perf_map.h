/* SPDX-License-Identifier: BSD-2-Clause */
/* A perf map: the symbol file of a JIT compiler, with one "START SIZE NAME" line per function. */
#ifndef SYMBOL_HELPER_PERF_MAP_H
#define SYMBOL_HELPER_PERF_MAP_H

#include <stdint.h>

struct perf_map;

/* Takes ownership of `fd`. */
struct perf_map *perf_map_open(int fd);
void perf_map_close(struct perf_map *map);

/* Parses the lines appended since the last call, or the whole file if the file was rewritten. */
void perf_map_refresh(struct perf_map *map);
void perf_map_clear(struct perf_map *map);

/* Returns NULL if no line covers `address`. The name is valid until the next call with `map`. */
const char *perf_map_find_name(struct perf_map *map, uint64_t address);

#endif
