/* SPDX-License-Identifier: BSD-2-Clause */
/* The output directory: one subdirectory per window, and a symbolic link to the latest window. */
#ifndef ARCHIVE_H
#define ARCHIVE_H

#include "profile.h"

/* Writes or rewrites the files of the window of `profile`, and deletes all but `keep` windows. */
int archive_store(const char *path, const struct profile *profile, uint64_t keep);

/* Returns 0 if `path` is writable or can be created, or a negative errno. Modifies nothing. */
int archive_check(const char *path);

#endif
