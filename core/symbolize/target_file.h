/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Access to files on mounts that may hang. A handle is an O_PATH descriptor, which, unlike a
 * readable descriptor, can be duplicated, inherited and closed without a request to the file
 * server.
 *
 * `resource` is defined in struct timed_call. Errors are negative errnos, including -ETIMEDOUT.
 */
#ifndef SYMBOLIZE_TARGET_FILE_H
#define SYMBOLIZE_TARGET_FILE_H

#include <stdint.h>
#include <sys/stat.h>

/* Returns the resource name for the files on `device`. The caller frees the string. */
char *format_device_resource(uint64_t device);

/* Returns a handle. `path` is resolved within `root`, or as by open() if `root` is NULL. */
int target_file_find(const char *resource, const char *root, const char *path);

/*
 * Returns a readable descriptor for target_file_close(), or -ENOEXEC unless `handle` is a regular
 * file.
 */
int target_file_open(int handle);
void target_file_close(int fd);

/*
 * Fills `status` from the kernel's attribute cache, without blocking: device, inode, mode, owner,
 * size and timestamps.
 */
int target_file_stat(int fd, struct stat *status);

#endif
