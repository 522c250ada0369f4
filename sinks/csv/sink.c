// SPDX-License-Identifier: BSD-2-Clause
/*
 * Appends complete rows to a file that other processes may rotate, truncate or delete concurrently.
 */
#include "row.h"
#include "stack_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <probed/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_MODE 0640 /* rows contain all users' process names */
#define CHUNK_BYTES (64UL * 1024)

struct csv {
	const char *path;
	int fd;
	struct stack_limit stack_limit;
	struct probed_text rows, scratch;
};

static const char header[] = CSV_COLUMNS CSV_END_OF_ROW;

static void close_file(struct probed_instance *self)
{
	struct csv *const csv = probed_state(self);

	if (csv->fd >= 0)
		close(csv->fd);
	csv->fd = -1;
}

/* Returns NULL if rows may be appended to `fd`, and otherwise an error message. */
static const char *validate_file(int fd)
{
	char start[sizeof(CSV_COLUMNS) + 1] = "";
	struct stat file;

	if (fstat(fd, &file) || !S_ISREG(file.st_mode))
		return "not a regular file";
	if (!pread(fd, start, sizeof(start) - 1, 0))
		return NULL;
	start[strcspn(start, "\r\n")] = '\0';
	return strcmp(start, CSV_COLUMNS) ? "the header row has other columns" : NULL;
}

static int open_file(struct probed_instance *self)
{
	const int flags = O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
	struct csv *const csv = probed_state(self);

	csv->fd = open(csv->path, flags | O_CLOEXEC, FILE_MODE);
	if (csv->fd < 0)
		return probed_fail(self, -errno, "cannot open %s: %s", csv->path,
				   errno == ELOOP ? "the path is a symbolic link"
						  : strerror(errno));

	const char *const error_message = validate_file(csv->fd);

	if (!error_message)
		return 0;
	close_file(self);
	return probed_fail(self, -EINVAL, "cannot append to %s: %s", csv->path, error_message);
}

/* Appends all `size` bytes or none. Returns the file offset of `data`, or a negative errno. */
static off_t append_all(int fd, const char *data, size_t size)
{
	size_t done = 0;
	ssize_t written = 0;

	while (done < size && (written = write(fd, data + done, size - done)) > 0)
		done += written;

	const int error = written < 0 ? -errno : -EIO;
	const off_t start = lseek(fd, 0, SEEK_CUR) - (off_t)done;

	if (done == size)
		return start;
	return done && ftruncate(fd, start) ? -errno : error;
}

/*
 * Terminates a final row left incomplete by an editor or a crash, which would otherwise merge with
 * the next row.
 */
static off_t end_last_row(int fd, off_t size)
{
	bool quoted = false;
	off_t offset = size;
	char c;

	while (offset && pread(fd, &c, 1, offset - 1) == 1 && c != '\n') {
		quoted ^= c == '"';
		offset--;
	}

	const char *const end = quoted ? "\"" CSV_END_OF_ROW : CSV_END_OF_ROW;

	return offset == size ? size : append_all(fd, end, strlen(end));
}

static int append_rows(int fd, const struct probed_text *rows)
{
	for (;;) {
		const off_t size = lseek(fd, 0, SEEK_END);
		off_t start =
			size ? end_last_row(fd, size) : append_all(fd, header, strlen(header));

		if (start >= 0 && rows->length)
			start = append_all(fd, rows->data, rows->length);
		if (start < 0)
			return (int)start;
		if (start || !rows->length)
			return 0;
		/*
		 * The file was truncated concurrently, so the rows were written without a header.
		 * Retry.
		 */
		if (ftruncate(fd, 0))
			return -errno;
	}
}

/* Formats the `sum` of excess stacks as the stack "[other]" of its metric, and resets it. */
static void flush_excess_stacks(struct csv *csv, struct probed_record *sum)
{
	static const struct probed_frame frame = { "[other]", "", PROBED_FRAME_MARK };
	struct probed_series series;

	if (!sum->series)
		return;
	series = *sum->series;
	series.label_count = 0;
	series.frame_count = 1;
	series.frames = &frame;
	sum->series = &series;
	csv_format_row(&csv->rows, sum, &csv->scratch);
	sum->series = NULL;
}

static void add_excess_stack(struct csv *csv, struct probed_record *sum,
			     const struct probed_record *record)
{
	if (sum->series && !strcmp(sum->series->name, record->series->name) &&
	    !strcmp(sum->series->probe, record->series->probe)) {
		sum->value += record->value;
		return;
	}
	flush_excess_stacks(csv, sum);
	*sum = *record;
}

/* Formats records into csv->rows, from index `next` on. Returns the first index that is left. */
static size_t format_chunk(struct csv *csv, const struct probed_batch *batch, size_t next,
			   const bool *is_excess)
{
	struct probed_record excess_sum = { 0 };

	probed_text_truncate(&csv->rows, 0);
	for (; next < batch->count && csv->rows.length < CHUNK_BYTES; next++) {
		if (is_excess[next])
			add_excess_stack(csv, &excess_sum, batch->records[next]);
		else
			csv_format_row(&csv->rows, batch->records[next], &csv->scratch);
	}
	flush_excess_stacks(csv, &excess_sum);
	return next;
}

static ssize_t write_rows(struct probed_instance *self, const struct probed_batch *batch)
{
	struct csv *const csv = probed_state(self);
	bool *const is_excess = stack_limit_find_excess(&csv->stack_limit, batch);
	size_t done = 0, next = 0;
	int error;

	do {
		next = format_chunk(csv, batch, next, is_excess);
		error = append_rows(csv->fd, &csv->rows);
	} while (!error && (done = next) < batch->count);

	for (size_t i = 0; i < done; i++)
		if (!is_excess[i])
			stack_limit_consume(&csv->stack_limit, batch->records[i]);
	free(is_excess);
	if (error)
		probed_fail(self, error, "cannot write to %s: %s", csv->path, strerror(-error));
	return done ? (ssize_t)done : error;
}

static ssize_t csv_write(struct probed_instance *self, const struct probed_batch *batch)
{
	struct csv *const csv = probed_state(self);
	struct stat file;
	ssize_t result;

	if (csv->fd >= 0 && !fstat(csv->fd, &file) && !file.st_nlink)
		close_file(self);
	if (csv->fd < 0 && (result = open_file(self)))
		return result;

	/* During a reload, the previous instance may still be writing to the file. */
	if (flock(csv->fd, LOCK_EX) && errno == EINTR)
		return -EINTR;
	result = write_rows(self, batch);
	flock(csv->fd, LOCK_UN);
	return result;
}

static void csv_close(struct probed_instance *self)
{
	struct csv *const csv = probed_state(self);

	close_file(self);
	probed_text_free(&csv->rows);
	probed_text_free(&csv->scratch);
}

static const struct probed_option options[] = {
	{
		.name = "path",
		.help = "The file to append to. Its directory must exist.",
		.type = PROBED_OPTION_STRING,
		.flags = PROBED_OPTION_REQUIRED,
		.field = PROBED_FIELD(struct csv, path),
	},
	{
		.name = "max_stack_mib",
		.help = "The MiB of stack rows per day. Past that, the smallest stacks are summed as [other]. 0 for no limit.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "256",
		.max = 1 << 20,
		.field = PROBED_FIELD(struct csv, stack_limit.mib_per_day),
	},
	{ 0 },
};

PROBED_SINK("csv", .summary = "Appends records to a CSV file", .state_size = sizeof(struct csv),
	    .options = options, .open = open_file, .write = csv_write, .reopen = close_file,
	    .close = csv_close);
