// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/target_file.h"

#include "base/memory.h"
#include "base/path.h"
#include "base/timed_call.h"
#include "symbolize/root_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>

struct open_request {
	char root[PATH_MAX], path[PATH_MAX]; /* `root` may be empty */
	int flags;			     /* used only if `root` is empty */
	int result;
};

char *format_device_resource(uint64_t device)
{
	return format_string("files on device %u:%u", major(device), minor(device));
}

static void run_open(void *context)
{
	struct open_request *const request = context;

	if (*request->root)
		request->result = open_in_root(request->root, request->path);
	else if ((request->result = open(request->path, request->flags | O_CLOEXEC)) < 0)
		request->result = -errno;
	/* fstat() refreshes the attribute cache that target_file_stat() reads. */
	if (request->result >= 0)
		fstat(request->result, &(struct stat){ 0 });
}

static void discard_open(void *context)
{
	close_pointee(&((struct open_request *)context)->result);
}

static int open_with_timeout(const char *resource, const char *root, const char *path, int flags)
{
	struct open_request request = { .flags = flags };

	if (!memccpy(request.root, root ?: "", '\0', sizeof(request.root)) ||
	    !memccpy(request.path, path, '\0', sizeof(request.path)))
		return -ENAMETOOLONG;
	return timed_call_run(&(struct timed_call){ resource, run_open, discard_open }, &request,
			      sizeof(request))
		       ?: request.result;
}

int target_file_find(const char *resource, const char *root, const char *path)
{
	return open_with_timeout(resource, root, path, O_PATH);
}

int target_file_open(int handle)
{
	AUTO_FREE char *path = path_format_descriptor(handle), *resource = NULL;
	struct stat status;
	const int error = target_file_stat(handle, &status);

	/* Opening a device or a FIFO has side effects. */
	if (error || !S_ISREG(status.st_mode))
		return error ?: -ENOEXEC;
	resource = format_device_resource(status.st_dev);
	return open_with_timeout(resource, NULL, path, O_RDONLY | O_NONBLOCK);
}

static void run_close(void *fd)
{
	close_pointee(fd);
}

void target_file_close(int fd)
{
	AUTO_FREE char *resource = NULL;
	struct stat status;
	int error;

	if (fd < 0)
		return;
	target_file_stat(fd, &status);
	resource = format_device_resource(status.st_dev);
	error = timed_call_run(&(struct timed_call){ resource, run_close, .is_cleanup = true }, &fd,
			       sizeof(fd));
	if (error && error != -ETIMEDOUT)
		close(fd);
}

int target_file_stat(int fd, struct stat *status)
{
	struct statx cached = { 0 };
	const int result =
		statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &cached);

	*status = (struct stat){
		.st_dev = makedev(cached.stx_dev_major, cached.stx_dev_minor),
		.st_ino = cached.stx_ino,
		.st_mode = cached.stx_mode,
		.st_nlink = cached.stx_nlink,
		.st_uid = cached.stx_uid,
		.st_size = (off_t)cached.stx_size,
		.st_mtim = { cached.stx_mtime.tv_sec, cached.stx_mtime.tv_nsec },
		.st_ctim = { cached.stx_ctime.tv_sec, cached.stx_ctime.tv_nsec },
	};
	return result ? -errno : 0;
}
