/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A FUSE server with one file. The server can stop replying, to simulate an unreachable NFS mount.
 */
#ifndef CORE_STACKS_FUSE_H
#define CORE_STACKS_FUSE_H

#include "../../harness/harness.h"

#include <stdatomic.h>

/* This struct is in memory shared with the server process. */
struct fuse_server {
	struct process *process;
	const char *source; /* the backing file for every name in the mount */
	const char *directory;
	atomic_uint_least64_t ignored_opcodes; /* a bit for each request that gets no reply */
	atomic_uint ignored_count;
};

#define FUSE_ALL_OPCODES UINT64_MAX

/* Mounts in the server's own mount namespace. Killing the server fails all pending requests. */
struct fuse_server *fuse_start(const char *source);

/* Moves the calling workload into the mount namespace of `server`. */
void fuse_enter_namespace(const struct fuse_server *server);

/*
 * Kills `server` before the processes started so far, because SIGKILL cannot end a process that is
 * blocked on the mount.
 */
void fuse_defer_stop(const struct fuse_server *server);

#endif
