/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_PROCFS_H
#define BASE_PROCFS_H

#include <stdint.h>

/*
 * Returns the number on the line that starts with `key` in a file such as /proc/self/status, 0 if
 * no line matches, or a negative errno if `path` cannot be opened.
 */
int64_t procfs_read_number(const char *path, const char *key);

#endif
