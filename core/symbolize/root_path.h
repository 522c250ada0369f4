/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SYMBOLIZE_ROOT_PATH_H
#define SYMBOLIZE_ROOT_PATH_H

/*
 * Resolves `path` as if the directory `root` were "/": neither ".." nor a symbolic link can escape
 * `root`. Returns an O_PATH descriptor or a negative errno.
 */
int open_in_root(const char *root, const char *path);

#endif
