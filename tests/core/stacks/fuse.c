// SPDX-License-Identifier: BSD-2-Clause
#include "fuse.h"

#include <linux/fuse.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define FILE_NODE 2
#define BUFFER_SIZE (1 << 20)

static void send_reply(int device, const struct fuse_in_header *request, int error,
		       const void *body, size_t size)
{
	struct fuse_out_header header = { sizeof(header) + size, error, request->unique };

	if (writev(device, (struct iovec[]){ { &header, sizeof(header) }, { (void *)body, size } },
		   2) < 0)
		perror("FUSE reply");
}

#define REPLY(type, ...) send_reply(device, request, 0, &(type){ __VA_ARGS__ }, sizeof(type))

/* Replies disable caching, so each lookup and stat() reaches the server. */
static void serve_request(int device, const struct fuse_in_header *request, int source)
{
	static char data[BUFFER_SIZE];
	const struct fuse_read_in *const range = (const void *)(request + 1);
	const struct fuse_attr root = { .ino = FUSE_ROOT_ID, .mode = S_IFDIR | 0755, .nlink = 1 },
			       file = { .ino = FILE_NODE,
					.size = lseek(source, 0, SEEK_END),
					.mode = S_IFREG | 0755,
					.nlink = 1 };

	switch (request->opcode) {
	case FUSE_INIT:
		return REPLY(struct fuse_init_out, FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION);
	case FUSE_LOOKUP:
		return REPLY(struct fuse_entry_out, .nodeid = FILE_NODE, .attr = file);
	case FUSE_GETATTR:
		return REPLY(struct fuse_attr_out,
			     .attr = request->nodeid == FILE_NODE ? file : root);
	case FUSE_OPEN:
		return REPLY(struct fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
	case FUSE_READ:
		return send_reply(device, request, 0, data,
				  MUST(pread(source, data, range->size, (off_t)range->offset)));
	case FUSE_FLUSH:
	case FUSE_RELEASE:
		return send_reply(device, request, 0, NULL, 0);
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		return;
	default:
		return send_reply(device, request, -ENOSYS, NULL, 0);
	}
}

static void run_server(void *context)
{
	static uint64_t buffer[BUFFER_SIZE / sizeof(uint64_t)];
	struct fuse_server *const server = context;
	const struct fuse_in_header *const request = (void *)buffer;
	const int source = MUST(open(server->source, O_RDONLY));
	const int device = MUST(open("/dev/fuse", O_RDWR));

	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount("probed-test", server->directory, "fuse", 0,
		   format_text("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device)));
	wait_at_barrier();
	while (read(device, buffer, sizeof(buffer)) > 0) {
		if (request->opcode < 64 && server->ignored_opcodes >> request->opcode & 1)
			server->ignored_count++;
		else
			serve_request(device, request, source);
	}
}

struct fuse_server *fuse_start(const char *source)
{
	struct fuse_server *const server = allocate_shared(sizeof(*server));

	server->source = source;
	server->directory = create_temp_dir("mount");
	server->process = workload_start(run_server, server);
	workload_step(server->process);
	workload_release(server->process);
	return server;
}

void fuse_enter_namespace(const struct fuse_server *server)
{
	const char *const path = format_text("/proc/%d/ns/mnt", server->process->pid);

	MUST(setns(open(path, O_RDONLY | O_CLOEXEC), CLONE_NEWNS));
}

static void kill_server(void *process)
{
	kill(((struct process *)process)->pid, SIGKILL);
}

void fuse_defer_stop(const struct fuse_server *server)
{
	defer_cleanup(kill_server, server->process);
}
