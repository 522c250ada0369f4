// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/mapping.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "base/timed_call.h"
#include "symbolize/target_file.h"

#include <errno.h>
#include <inttypes.h>
#include <probed/plugin.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#define MAPPINGS_MAX 4096
#define DELETED " (deleted)"
#define VDSO "[vdso]"
#define ANONYMOUS_HUGE_PAGES "/anon_hugepage" DELETED

struct mapped_file *mapped_file_new(uint64_t device, uint64_t inode, const char *path,
				    uint64_t mapped_at)
{
	size_t length = strlen(path);
	struct mapped_file *mapped_file;

	if ((!inode && strcmp(path, VDSO) != 0) || !strcmp(path, ANONYMOUS_HUGE_PAGES))
		return NULL;
	if (length > strlen(DELETED) && !strcmp(path + length - strlen(DELETED), DELETED))
		length -= strlen(DELETED);
	mapped_file = allocate(1, sizeof(*mapped_file) + length + 1);
	*mapped_file = (struct mapped_file){ 1, device, inode, mapped_at };
	memcpy(mapped_file->path, path, length);
	return mapped_file;
}

static struct mapped_file *mapped_file_retain(struct mapped_file *mapped_file)
{
	if (mapped_file)
		mapped_file->reference_count++;
	return mapped_file;
}

void mapped_file_release(struct mapped_file *mapped_file)
{
	if (!mapped_file || --mapped_file->reference_count)
		return;
	file_release(mapped_file->file);
	free(mapped_file);
}

/* Parses a number followed by `separator`, and advances *line past both. */
static bool parse_field(const char **line, int base, char separator, uint64_t *value)
{
	char *end;

	*value = strtoull(*line, &end, base);
	if (end == *line || *end != separator)
		return false;
	*line = end + 1;
	return true;
}

/* Example line: "55d0c2a00000-55d0c2a1c000 r-xp 00004000 fe:00 1310    /usr/bin/ls" */
bool mapping_parse(const char *line, uint64_t now, struct mapping *mapping)
{
	const size_t permissions_length = strlen("r-xp ");
	uint64_t major, minor, inode;

	if (!parse_field(&line, 16, '-', &mapping->start) ||
	    !parse_field(&line, 16, ' ', &mapping->end) ||
	    strnlen(line, permissions_length) < permissions_length || line[2] != 'x' ||
	    mapping->start >= mapping->end)
		return false;
	line += permissions_length;
	if (!parse_field(&line, 16, ' ', &mapping->offset) ||
	    !parse_field(&line, 16, ':', &major) || !parse_field(&line, 16, ' ', &minor) ||
	    !parse_field(&line, 10, ' ', &inode))
		return false;
	mapping->mapped_file =
		mapped_file_new(makedev(major, minor), inode, line + strspn(line, " "), now);
	return true;
}

static bool is_file_backed(const struct mapping *mapping)
{
	return mapping->mapped_file && mapping->mapped_file->inode;
}

/*
 * A program that copies its text to huge pages has anonymous memory inside its code segment. Other
 * anonymous code is never adjacent to that segment, because the file's data segments surround the
 * segment.
 */
static void restore_moved_text(struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++) {
		struct mapping *const moved = &mappings->list[i];
		const struct mapping *neighbor = NULL;

		if (moved->mapped_file)
			continue;
		if (i && is_file_backed(moved - 1) && moved[-1].end == moved->start)
			neighbor = moved - 1;
		else if (i + 1 < mappings->count && is_file_backed(moved + 1) &&
			 moved[1].start == moved->end &&
			 moved[1].offset >= moved->end - moved->start)
			neighbor = moved + 1;
		if (neighbor) {
			moved->mapped_file = mapped_file_retain(neighbor->mapped_file);
			moved->offset = neighbor->offset + (moved->start - neighbor->start);
		}
	}
}

static int parse_maps_file(struct mappings *mappings, pid_t task)
{
	AUTO_FREE char *path = format_string("/proc/%d/maps", task);
	FILE *const stream = fopen(path, "re");
	const uint64_t now = probed_now();
	AUTO_FREE char *line = NULL;
	struct mapping mapping;
	size_t capacity = 0;

	if (!stream)
		return errno == ENOENT ? -ESRCH : -errno;
	while (getline(&line, &capacity, stream) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (mapping_parse(line, now, &mapping))
			mappings_add(mappings, mapping);
	}
	fclose(stream);
	restore_moved_text(mappings);
	return mappings->count ? 0 : -ESRCH;
}

struct maps_request {
	pid_t task;
	struct mappings mappings;
	int error;
};

static void run_maps_request(void *context)
{
	struct maps_request *const request = context;

	request->error = parse_maps_file(&request->mappings, request->task);
}

static void discard_maps_request(void *context)
{
	mappings_clear(&((struct maps_request *)context)->mappings);
}

int mappings_read(struct mappings *mappings, pid_t task)
{
	AUTO_FREE char *resource = format_string(TASK_MEMORY_RESOURCE, task);
	const struct timed_call call = { resource, run_maps_request, discard_maps_request };
	struct maps_request request = { .task = task };
	const int error = timed_call_run(&call, &request, sizeof(request));

	*mappings = request.mappings;
	return error ?: request.error;
}

/* Returns the index of the first mapping that ends after `address`. */
static size_t find_first_after(const struct mappings *mappings, uint64_t address)
{
	return COUNT_UP_TO(mappings->list, mappings->count, end, address);
}

bool mappings_has_file_at(const struct mappings *mappings, uint64_t address)
{
	const size_t i = find_first_after(mappings, address);

	return i < mappings->count && mappings->list[i].start <= address &&
	       is_file_backed(&mappings->list[i]);
}

static void insert_mapping(struct mappings *mappings, size_t index, struct mapping mapping)
{
	if (mappings->count == MAPPINGS_MAX) {
		mapped_file_release(mapping.mapped_file);
		return;
	}
	mappings->list = reallocate(mappings->list, mappings->count + 1, sizeof(mapping));
	memmove(&mappings->list[index + 1], &mappings->list[index],
		(mappings->count++ - index) * sizeof(mapping));
	mappings->list[index] = mapping;
}

void mappings_remove(struct mappings *mappings, uint64_t start, uint64_t end)
{
	size_t i = find_first_after(mappings, start);

	while (i < mappings->count && mappings->list[i].start < end) {
		const struct mapping old = mappings->list[i];

		memmove(&mappings->list[i], &mappings->list[i + 1],
			(--mappings->count - i) * sizeof(old));
		if (old.start < start)
			insert_mapping(mappings, i++,
				       (struct mapping){ old.start, start, old.offset,
							 mapped_file_retain(old.mapped_file) });
		if (old.end > end)
			insert_mapping(mappings, i,
				       (struct mapping){ end, old.end, old.offset + end - old.start,
							 mapped_file_retain(old.mapped_file) });
		mapped_file_release(old.mapped_file);
	}
}

void mappings_add(struct mappings *mappings, struct mapping mapping)
{
	size_t i;

	mappings_remove(mappings, mapping.start, mapping.end);
	i = find_first_after(mappings, mapping.start);
	/*
	 * Merge adjacent anonymous mappings, or a JIT compiler that calls mprotect() on single
	 * pages would fill the list.
	 */
	if (!mapping.mapped_file && i && !mappings->list[i - 1].mapped_file &&
	    mappings->list[i - 1].end == mapping.start)
		mappings->list[i - 1].end = mapping.end;
	else
		insert_mapping(mappings, i, mapping);
}

struct mappings mappings_copy(const struct mappings *mappings)
{
	const struct mappings copy = { allocate(mappings->count, sizeof(struct mapping)),
				       mappings->count };

	for (size_t i = 0; i < copy.count; i++) {
		copy.list[i] = mappings->list[i];
		mapped_file_retain(copy.list[i].mapped_file);
	}
	return copy;
}

void mappings_clear(struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		mapped_file_release(mappings->list[i].mapped_file);
	free(mappings->list);
	*mappings = (struct mappings){ 0 };
}

/*
 * Returns true if `handle` refers to `mapped_file`, and false if the file has been replaced or
 * modified.
 */
static bool is_mapped_file(int handle, const struct mapped_file *mapped_file, bool by_process)
{
	struct stat status;

	if (target_file_stat(handle, &status) != 0)
		return false;
	/* On overlayfs and btrfs, stat() reports a different device and a wider inode number. */
	if (by_process)
		return (uint32_t)status.st_ino == (uint32_t)mapped_file->inode;
	return status.st_ino == mapped_file->inode && status.st_dev == mapped_file->device &&
	       convert_file_time(&status.st_ctim) <= (int64_t)mapped_file->mapped_at;
}

/* A candidate path to a binary. */
struct binary_path {
	const char *process_root; /* NULL if `path` is relative to the daemon's root */
	const char *path;
	bool is_proc_link;
};

/* Returns false if the search must stop: mapped_file->file is set, or the attempt timed out. */
static bool try_open_path(struct mapped_file *mapped_file, struct binary_cache *cache,
			  struct binary_path candidate)
{
	const char *const root = candidate.process_root ?: "/";
	AUTO_FREE char *device = format_device_resource(mapped_file->device);
	/* A path may cross a hung mount although the binary's own device works. */
	AUTO_FREE char *resource =
		format_string("%s%s", candidate.is_proc_link ? "" : "paths of ", device);
	AUTO_CLOSE const int handle =
		target_file_find(resource, candidate.is_proc_link ? NULL : root, candidate.path);
	bool has_timed_out = handle == -ETIMEDOUT;

	if (handle >= 0 && is_mapped_file(handle, mapped_file, candidate.process_root)) {
		mapped_file->file =
			binary_cache_open_binary(cache, handle, root, mapped_file->path);
		has_timed_out = !mapped_file->file && errno == ETIMEDOUT;
	}
	if (has_timed_out)
		mapped_file->last_attempt_pid = 0;
	return !mapped_file->file && !has_timed_out;
}

/* The map_files link requires CAP_CHECKPOINT_RESTORE, and a mapping that has not been split. */
static bool try_process_paths(const struct mapping *mapping, struct binary_cache *cache, pid_t task)
{
	struct mapped_file *const mapped_file = mapping->mapped_file;
	AUTO_FREE char *root = format_string("/proc/%d/root", task);
	AUTO_FREE char *link = format_string("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, task,
					     mapping->start, mapping->end);
	AUTO_FREE char *program = format_string("/proc/%d/exe", task);

	return try_open_path(mapped_file, cache, (struct binary_path){ root, link, true }) &&
	       try_open_path(mapped_file, cache, (struct binary_path){ root, mapped_file->path }) &&
	       try_open_path(mapped_file, cache, (struct binary_path){ root, program, true });
}

void mapping_open_file(const struct mapping *mapping, struct binary_cache *cache, pid_t pid,
		       pid_t tid)
{
	struct mapped_file *const mapped_file = mapping->mapped_file;

	if (!mapped_file || !mapped_file->inode || mapped_file->file ||
	    TAKE(mapped_file->last_attempt_pid, pid) == pid)
		return;
	mapped_file->file = binary_cache_find_binary(cache, mapped_file->device, mapped_file->inode,
						     mapped_file->mapped_at);
	if (!mapped_file->file && try_process_paths(mapping, cache, pid) &&
	    (tid == pid || try_process_paths(mapping, cache, tid)))
		try_open_path(mapped_file, cache, (struct binary_path){ NULL, mapped_file->path });
}

uint32_t mapping_get_file_number(const struct mapping *mapping)
{
	const struct mapped_file *const mapped_file = mapping->mapped_file;

	if (!mapped_file || (mapped_file->file && mapped_file->file->is_not_elf))
		return FILE_NONE;
	if (!mapped_file->inode)
		return FILE_VDSO;
	return mapped_file->file ? mapped_file->file->number : FILE_UNREADABLE;
}

void format_file_offset(struct probed_text *text, const char *path, uint64_t offset)
{
	probed_text_printf(text, "%s+0x%" PRIx64, basename(path), offset);
}
