/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cache of open binaries and perf maps, with the helper process that parses them. The helper
 * starts on first use and restarts after a failure. These functions block, so only a worker thread
 * may use a cache.
 */
#ifndef SYMBOLIZE_BINARY_CACHE_H
#define SYMBOLIZE_BINARY_CACHE_H

#include "symbolize/helper.h"

#include <sys/stat.h>
#include <uthash.h>

/* Identifies one version of a file: overwriting the file changes its identity. */
struct file_identity {
	uint64_t device, inode, size, modified, changed;
};

struct file {
	struct file_identity identity;
	uint32_t number;
	enum request_type open_request; /* the request that opens the file in the helper */
	int fd, debug_fd;		/* O_PATH handles; see target_file.h */
	bool is_not_elf;		/* the helper could not parse the file as ELF */
	unsigned int failure_count;	/* helper failures attributed to this file */
	unsigned int retry_count;
	uint64_t retry_at; /* 0 if no retry is scheduled */
	unsigned int reference_count;
	uint64_t last_used;
	UT_hash_handle hh;
};

/* Zero-initialize this struct before use. */
struct binary_cache {
	struct helper helper;
	struct file *files;
	uint32_t next_file_index;
	uint64_t backoff_until;
	bool is_failure_logged; /* the current helper failure has been logged */
};

void binary_cache_close(struct binary_cache *cache);

/*
 * Evicts the files that have been unreferenced for IDLE_TIMEOUT_NS, and retries the files whose
 * retry_at has passed.
 */
void binary_cache_run_maintenance(struct binary_cache *cache);

/*
 * `handle` is an O_PATH descriptor. Both functions return a reference for file_release(), or NULL
 * with errno set. Debug files are searched for by the binary's `path`, under `root` and then under
 * the daemon's root.
 */
struct file *binary_cache_open_binary(struct binary_cache *cache, int handle, const char *root,
				      const char *path);
struct file *binary_cache_open_perf_map(struct binary_cache *cache, int handle);

/*
 * Returns a reference to the cached binary with `device` and `inode`, or NULL if none is cached or
 * the file was modified after `mapped_at`.
 */
struct file *binary_cache_find_binary(struct binary_cache *cache, uint64_t device, uint64_t inode,
				      uint64_t mapped_at);

/* `file` may be NULL. */
void file_release(struct file *file);

/*
 * Like helper_send_request(), but restarts a failed helper and retries before returning -EIO. Sets
 * `reply` to the reply's body.
 */
int binary_cache_send_request(struct binary_cache *cache, const struct message *request,
			      const void *body, struct cursor *reply);

/*
 * Converts a file timestamp to the clock of probed_now(). The result is negative for a time before
 * boot.
 */
int64_t convert_file_time(const struct timespec *time);

#endif
