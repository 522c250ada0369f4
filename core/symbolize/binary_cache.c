// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/binary_cache.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "symbolize/target_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#define FILES_MAX 4096
/*
 * This timeout keeps a binary cached between runs of a command, but delays an unmount only briefly.
 */
#define IDLE_TIMEOUT_NS (10 * PROBED_SECOND)
/* One failure is not conclusive, because another process can kill the helper at any time. */
#define FAILURES_MAX 2
#define BACKOFF_DOUBLINGS_MAX 12
#define ATTEMPTS_MAX 4
#define BACKOFF_NS PROBED_SECOND
#define DEBUG_DIRECTORY "/usr/lib/debug"

int64_t convert_file_time(const struct timespec *time)
{
	return (int64_t)(timespec_get_ns(*time) - clock_convert_to_realtime(0));
}

static void schedule_retry(struct file *file)
{
	file->retry_at =
		probed_now() + (BACKOFF_NS << MIN(file->retry_count, BACKOFF_DOUBLINGS_MAX));
}

/* A file whose descriptor is passed with a request. */
struct attachment {
	int handle;
	int open_error; /* if nonzero, the request was not sent */
};

/*
 * Keeps the file open for reading only during the request. A new helper would inherit the
 * descriptor, and closing the descriptor on a hung mount would block posix_spawn(). `attachment`
 * may be NULL.
 */
static int send_request(struct helper *helper, const struct message *request, const void *body,
			struct attachment *attachment)
{
	const int fd = attachment ? target_file_open(attachment->handle) : -1;
	int code;

	if (attachment && fd < 0) {
		attachment->open_error = fd;
		return -EBADF;
	}
	code = helper_send_request(helper, request, body, fd);
	target_file_close(fd);
	return code;
}

/* Returns false if the helper failed. A file that cannot be opened now is retried later. */
static bool resend_file(struct helper *helper, struct file *file, enum request_type type,
			int handle)
{
	struct attachment attachment = { handle };
	const int code =
		send_request(helper, &(struct message){ type, file->number }, NULL, &attachment);

	if (attachment.open_error)
		schedule_retry(file);
	return code != -EIO;
}

/* Starts a helper and resends every cached file, except quarantined and non-ELF files. */
static int restart_helper(struct binary_cache *cache)
{
	const int error = helper_start(&cache->helper);

	if (error)
		return error;
	for (struct file *file = cache->files; file; file = file->hh.next) {
		if (file->failure_count >= FAILURES_MAX || file->is_not_elf)
			continue;
		if (!resend_file(&cache->helper, file, file->open_request, file->fd) ||
		    (file->debug_fd >= 0 &&
		     !resend_file(&cache->helper, file, REQUEST_OPEN_DEBUG, file->debug_fd)))
			return -EIO;
	}
	return 0;
}

/*
 * A SIGKILL may result from the memory that `file` required or from an unrelated cause, so the file
 * is retried.
 */
static void record_failure(struct file *file, bool timed_out, bool killed)
{
	file->failure_count += timed_out ? FAILURES_MAX : 1;
	if (file->failure_count >= FAILURES_MAX && killed && !timed_out)
		schedule_retry(file);
}

static void reap_helper(struct binary_cache *cache, int error, bool timed_out)
{
	const struct helper_exit_status exit_status = helper_stop(&cache->helper);

	for (struct file *file = cache->files; file; file = file->hh.next)
		if (file->number == exit_status.current_file)
			record_failure(file, timed_out, exit_status.killed);
	if (TAKE(cache->is_failure_logged, true))
		return;
	if (error == -EIO)
		log_warning("the symbol helper crashed or hung; starting another");
	else
		log_warning("cannot run %s: %s", helper_get_path(), strerror(-error));
}

static bool is_quarantined(const struct binary_cache *cache, uint32_t number)
{
	for (const struct file *file = cache->files; file; file = file->hh.next)
		if (file->number == number)
			return file->failure_count >= FAILURES_MAX;
	return false;
}

static int send_with_retries(struct binary_cache *cache, const struct message *request,
			     const void *body, struct attachment *attachment)
{
	if (cache->backoff_until > probed_now())
		return -EIO;
	for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		const uint64_t deadline = probed_now() + HELPER_TIMEOUT_SECONDS * PROBED_SECOND;
		const int start_error = cache->helper.pid ? 0 : restart_helper(cache);
		const int code = start_error
					 ? -EIO
					 : send_request(&cache->helper, request, body, attachment);

		if (code != -EIO) {
			cache->is_failure_logged = false;
			return code;
		}
		reap_helper(cache, start_error ?: code, probed_now() >= deadline);
		/*
		 * A retry would also crash the next helper, which would have to reopen all other
		 * files.
		 */
		if (is_quarantined(cache, request->file))
			return -EIO;
	}
	cache->backoff_until = probed_now() + BACKOFF_NS;
	return -EIO;
}

int binary_cache_send_request(struct binary_cache *cache, const struct message *request,
			      const void *body, struct cursor *reply)
{
	const int code = send_with_retries(cache, request, body, NULL);

	*reply = (struct cursor){ cache->helper.reply.data, cache->helper.reply.length };
	return code;
}

static void try_debug_file(struct binary_cache *cache, struct file *file, const char *root,
			   char *path)
{
	AUTO_FREE char *resource = format_string(
		"debug files for device %u:%u in %s root", major(file->identity.device),
		minor(file->identity.device), strcmp(root, "/") ? "a target's" : "the daemon's");
	AUTO_CLOSE int handle = file->debug_fd < 0 ? target_file_find(resource, root, path) : -1;

	if (handle >= 0 &&
	    !send_with_retries(cache, &(struct message){ REQUEST_OPEN_DEBUG, file->number }, NULL,
			       &(struct attachment){ handle }))
		file->debug_fd = TAKE(handle, -1);
	free(path);
}

/* Searches the paths that gdb searches for a debug file. */
static void search_debug_file(struct binary_cache *cache, struct file *file, const char *root,
			      const char *path, const struct debug_file_info *debug_info)
{
	const char *const id = debug_info->build_id, *const link = debug_info->link;
	const int directory = (int)((strrchr(path, '/') ?: path) - path);

	if (strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")])
		try_debug_file(
			cache, file, root,
			format_string(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2));
	if (!*link || strchr(link, '/'))
		return;
	try_debug_file(cache, file, root, format_string("%.*s/%s", directory, path, link));
	try_debug_file(cache, file, root, format_string("%.*s/.debug/%s", directory, path, link));
	try_debug_file(cache, file, root,
		       format_string(DEBUG_DIRECTORY "%.*s/%s", directory, path, link));
}

/* Returns a negative errno if the file cannot be opened for reading. */
static int open_in_helper(struct binary_cache *cache, struct file *file, const char *root,
			  const char *path)
{
	struct attachment attachment = { file->fd };
	const int code = send_with_retries(
		cache, &(struct message){ file->open_request, file->number }, NULL, &attachment);
	struct debug_file_info debug_info;

	file->is_not_elf = code == -ENOEXEC;
	if (code || !path || cache->helper.reply.length != sizeof(debug_info))
		return attachment.open_error;
	memcpy(&debug_info, cache->helper.reply.data, sizeof(debug_info));
	debug_info.build_id[sizeof(debug_info.build_id) - 1] =
		debug_info.link[sizeof(debug_info.link) - 1] = '\0';
	search_debug_file(cache, file, root, path, &debug_info);
	search_debug_file(cache, file, "/", path, &debug_info);
	return 0;
}

static struct file_identity get_file_identity(const struct stat *status,
					      enum request_type open_request)
{
	/* The identity of a perf map excludes size and timestamps, because the file grows. */
	if (open_request == REQUEST_OPEN_PERF_MAP)
		return (struct file_identity){ status->st_dev, status->st_ino };
	return (struct file_identity){ status->st_dev, status->st_ino, status->st_size,
				       timespec_get_ns(status->st_mtim),
				       timespec_get_ns(status->st_ctim) };
}

/*
 * Each file uses up to two descriptors; a third of RLIMIT_NOFILE is reserved for the rest of the
 * daemon.
 */
static bool has_capacity(const struct binary_cache *cache)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	return HASH_COUNT(cache->files) < FILES_MAX &&
	       HASH_COUNT(cache->files) < limit.rlim_cur / 3;
}

static void evict_file(struct binary_cache *cache, struct file *file)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): false positive in uthash */
	HASH_DEL(cache->files, file);
	if (cache->helper.pid)
		send_with_retries(cache, &(struct message){ REQUEST_CLOSE, file->number }, NULL,
				  NULL);
	close_pointee(&file->debug_fd);
	close(file->fd);
	free(file);
}

static struct file *add_file(struct binary_cache *cache, int handle, struct file_identity identity,
			     enum request_type open_request, const char *root, const char *path)
{
	const int fd = has_capacity(cache) ? fcntl(handle, F_DUPFD_CLOEXEC, 0) : -1;
	struct file *file;
	int error;

	errno = EMFILE;
	if (fd < 0)
		return NULL;
	file = allocate(1, sizeof(*file));
	*file = (struct file){ identity, FILE_FIRST + cache->next_file_index++, open_request, fd,
			       .debug_fd = -1 };
	HASH_ADD(hh, cache->files, identity, sizeof(identity), file);
	error = open_in_helper(cache, file, root, path);
	if (!error)
		return file;
	evict_file(cache, file);
	errno = -error;
	return NULL;
}

static struct file *acquire_file(struct binary_cache *cache, int handle,
				 enum request_type open_request, const char *root, const char *path)
{
	struct file_identity identity;
	struct stat status;
	struct file *file;

	if (target_file_stat(handle, &status) != 0)
		return NULL;
	identity = get_file_identity(&status, open_request);
	HASH_FIND(hh, cache->files, &identity, sizeof(identity), file);
	file = file ?: add_file(cache, handle, identity, open_request, root, path);
	if (file)
		file->reference_count++;
	return file;
}

struct file *binary_cache_open_binary(struct binary_cache *cache, int handle, const char *root,
				      const char *path)
{
	return acquire_file(cache, handle, REQUEST_OPEN_BINARY, root, path);
}

struct file *binary_cache_open_perf_map(struct binary_cache *cache, int handle)
{
	return acquire_file(cache, handle, REQUEST_OPEN_PERF_MAP, NULL, NULL);
}

/* A writer can restore mtime but not ctime. Unlinking also changes ctime, but not the contents. */
static bool has_mapped_contents(const struct file *file, uint64_t mapped_at)
{
	struct stat status;

	if (target_file_stat(file->fd, &status) != 0 ||
	    (uint64_t)status.st_size != file->identity.size ||
	    timespec_get_ns(status.st_mtim) != file->identity.modified ||
	    convert_file_time(&status.st_mtim) > (int64_t)mapped_at)
		return false;
	return timespec_get_ns(status.st_ctim) == file->identity.changed || !status.st_nlink;
}

struct file *binary_cache_find_binary(struct binary_cache *cache, uint64_t device, uint64_t inode,
				      uint64_t mapped_at)
{
	for (struct file *file = cache->files; file; file = file->hh.next) {
		if (file->identity.inode == inode && file->identity.device == device &&
		    file->open_request == REQUEST_OPEN_BINARY &&
		    has_mapped_contents(file, mapped_at)) {
			file->reference_count++;
			return file;
		}
	}
	return NULL;
}

void file_release(struct file *file)
{
	if (file && !--file->reference_count)
		file->last_used = probed_now();
}

/* Stops the helper, so that restart_helper() resends `file` with the other files. */
static void retry_file(struct binary_cache *cache, struct file *file)
{
	file->failure_count = 0;
	file->retry_at = 0;
	file->retry_count++;
	helper_stop(&cache->helper);
}

void binary_cache_run_maintenance(struct binary_cache *cache)
{
	const uint64_t now = probed_now();
	struct file *file, *next;

	HASH_ITER(hh, cache->files, file, next)
		if (!file->reference_count && now - file->last_used > IDLE_TIMEOUT_NS)
			evict_file(cache, file);
		else if (file->retry_at && now >= file->retry_at)
			retry_file(cache, file);
}

void binary_cache_close(struct binary_cache *cache)
{
	struct file *file, *next;

	helper_stop(&cache->helper);
	HASH_ITER(hh, cache->files, file, next)
		evict_file(cache, file);
}
