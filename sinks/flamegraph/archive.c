// SPDX-License-Identifier: BSD-2-Clause
#include "archive.h"

#include "view.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Stacks expose the activity of other users' processes, so the files are not world-readable. */
#define DIRECTORY_MODE 0750
#define FILE_MODE 0640

#define LATEST "latest"
#define PAGE "flamegraph.html"
#define PARTIAL ".partial"
#define DIGITS "[0-9][0-9]"
#define WINDOW_PATTERN \
	DIGITS DIGITS "-" DIGITS "-" DIGITS "T" DIGITS "-" DIGITS "-" DIGITS ".[0-9]" DIGITS "Z"

/* Each view is written in each of these formats. */
static const struct format {
	const char *extension;
	void (*render)(struct probed_text *out, const struct profile *profile,
		       const struct view *view);
} formats[] = { { ".folded", render_folded }, { ".pb.gz", render_pprof }, { 0 } };

static int open_window(int archive, const char *name)
{
	const int fd = openat(archive, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/* Replaces the file atomically. If the disk is full, the old file remains. */
static int replace_file(int directory, const char *name, const struct probed_text *content)
{
	int fd, error;

	unlinkat(directory, PARTIAL, 0);
	fd = openat(directory, PARTIAL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
	if (fd < 0)
		return -errno;
	error = probed_text_write(content, fd);
	if ((close(fd) && !error) || (!error && renameat(directory, PARTIAL, directory, name)))
		error = -errno;
	if (error)
		unlinkat(directory, PARTIAL, 0);
	return error;
}

/* Returns true if `file_name` belongs to a view that is not in `views`. */
static bool is_obsolete_file(const char *file_name, const struct view *views)
{
	for (const struct format *format = formats; format->extension; format++) {
		const int length = (int)strlen(file_name) - (int)strlen(format->extension);
		char name[NAME_MAX + 1];

		if (length <= 0 || strcmp(file_name + length, format->extension) != 0)
			continue;
		snprintf(name, sizeof(name), "%.*s", length, file_name);
		while (views && strcmp(views->name.data, name) != 0)
			views = views->next;
		return !views && is_view_name(name);
	}
	return false;
}

static void remove_obsolete_files(int window, const struct view *views)
{
	struct dirent **entries = NULL;

	for (int i = scandirat(window, ".", &entries, NULL, NULL) - 1; i >= 0; i--) {
		if (is_obsolete_file(entries[i]->d_name, views))
			unlinkat(window, entries[i]->d_name, 0);
		free(entries[i]);
	}
	free(entries);
}

static int write_file(int window, const char *name, const struct format *format,
		      const struct profile *profile, const struct view *view)
{
	struct probed_text file_name = { 0 }, content = { 0 };
	int error;

	probed_text_printf(&file_name, "%s%s", name, format->extension);
	format->render(&content, profile, view);
	error = replace_file(window, file_name.data, &content);
	probed_text_free(&content);
	probed_text_free(&file_name);
	return error;
}

static int write_window(int archive, const char *name, const struct profile *profile)
{
	const int window = mkdirat(archive, name, DIRECTORY_MODE) && errno != EEXIST
				   ? -errno
				   : open_window(archive, name);
	struct view *views;
	int error = 0;

	if (window < 0)
		return window;
	views = views_new(profile);
	/* A reload can rename or remove a wall view during the window. */
	remove_obsolete_files(window, views);
	for (const struct view *view = views; view; view = view->next)
		for (const struct format *format = formats; format->extension && !error; format++)
			error = write_file(window, view->name.data, format, profile, view);
	if (!error)
		error = write_file(window, PAGE, &(struct format){ "", render_page }, profile,
				   views);
	views_free(views);
	close(window);
	return error;
}

static int link_latest(int archive, const char *name)
{
	unlinkat(archive, PARTIAL, 0);
	return symlinkat(name, archive, PARTIAL) || renameat(archive, PARTIAL, archive, LATEST)
		       ? -errno
		       : 0;
}

/* Removes only the files that this sink writes. A directory that contains other files remains. */
static void remove_window(int archive, const char *name)
{
	const int window = open_window(archive, name);

	if (window < 0)
		return;
	remove_obsolete_files(window, NULL);
	unlinkat(window, PAGE, 0);
	unlinkat(window, PARTIAL, 0);
	close(window);
	unlinkat(archive, name, AT_REMOVEDIR);
}

static int is_window(const struct dirent *entry)
{
	return !fnmatch(WINDOW_PATTERN, entry->d_name, 0);
}

/* `current` may not sort last, because the clock may have been set back. */
static void prune_windows(int archive, const char *current, uint64_t keep)
{
	struct dirent **windows = NULL;
	uint64_t kept = 1;

	for (int i = scandirat(archive, ".", &windows, is_window, alphasort) - 1; i >= 0; i--) {
		if (strcmp(windows[i]->d_name, current) != 0 && kept++ >= keep)
			remove_window(archive, windows[i]->d_name);
		free(windows[i]);
	}
	free(windows);
}

int archive_store(const char *path, const struct profile *profile, uint64_t keep)
{
	struct probed_text name = { 0 };
	int archive, error;

	if (mkdir(path, DIRECTORY_MODE) && errno != EEXIST)
		return -errno;
	archive = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (archive < 0)
		return -errno;
	/* scp and tar parse a colon as a host name separator. */
	probed_text_time(&name, profile->start_ns);
	for (char *c = name.data; (c = strchr(c, ':'));)
		*c = '-';
	/* Prune before writing, to free space on a full disk. */
	prune_windows(archive, name.data, keep);
	error = write_window(archive, name.data, profile) ?: link_latest(archive, name.data);
	probed_text_free(&name);
	close(archive);
	return error;
}

int archive_check(const char *path)
{
	struct probed_text checked_path = { 0 };
	int error;

	probed_text_printf(&checked_path, "%s/.", path);
	error = faccessat(AT_FDCWD, checked_path.data, W_OK | X_OK, AT_EACCESS) ? -errno : 0;
	if (error == -ENOENT) {
		probed_text_truncate(&checked_path, strlen(path));
		error = faccessat(AT_FDCWD, dirname(checked_path.data), W_OK | X_OK, AT_EACCESS)
				? -errno
				: 0;
	}
	probed_text_free(&checked_path);
	return error;
}
