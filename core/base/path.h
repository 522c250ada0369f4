/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_PATH_H
#define BASE_PATH_H

/* The caller frees the strings that these functions return. */

/* Resolves a relative `path` against the directory of `file`. Copies an absolute `path`. */
char *path_resolve_relative(const char *file, const char *path);

/* Returns the /proc/self/fd path of `fd`. */
char *path_format_descriptor(int fd);

#endif
