// SPDX-License-Identifier: BSD-2-Clause
/* Memory, strings and files that are released when the test ends. */
#include "harness.h"

#include <ftw.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

struct mapping {
	void *start;
	size_t size;
};

static char *temp_root;

static void *free_at_test_end(void *memory)
{
	if (!memory)
		fail_test("out of memory");
	defer_cleanup(free, memory);
	return memory;
}

void *allocate_zeroed(size_t size)
{
	return free_at_test_end(calloc(1, size));
}

static void unmap_memory(void *argument)
{
	const struct mapping *mapping = argument;

	munmap(mapping->start, mapping->size);
}

void *allocate_shared(size_t size)
{
	struct mapping *mapping = allocate_zeroed(sizeof(*mapping));

	mapping->size = size;
	mapping->start =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(mapping->start, MAP_FAILED);
	defer_cleanup(unmap_memory, mapping);
	return mapping->start;
}

char *vformat_text(const char *pattern, va_list args)
{
	char *text;

	MUST(vasprintf(&text, pattern, args));
	return free_at_test_end(text);
}

char *format_text(const char *pattern, ...)
{
	va_list args;
	char *text;

	va_start(args, pattern);
	text = vformat_text(pattern, args);
	va_end(args);
	return text;
}

size_t count_occurrences(const char *text, const char *part)
{
	size_t count = 0;

	for (text = strstr(text, part); text; text = strstr(text + strlen(part), part))
		count++;
	return count;
}

uint64_t parse_number_after(const char *text, const char *key, unsigned int index)
{
	uint64_t number = 0;
	char *end;

	assert_contains(text, key);
	text = strstr(text, key) + strlen(key);
	for (unsigned int i = 0; i <= index; i++, text = end) {
		number = strtoull(text, &end, 10);
		if (end == text)
			fail_test("too few numbers after \"%s\"", key);
	}
	return number;
}

const char *get_build_path(const char *relative)
{
	return format_text("%s/%s", BUILD_DIR, relative);
}

const char *get_source_path(const char *relative)
{
	return format_text("%s/%s", SOURCE_DIR, relative);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
	remove(path);
	return 0;
}

static void remove_temp_root(void *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	temp_root = NULL;
}

const char *get_temp_path(const char *relative)
{
	if (!temp_root) {
		/*
		 * Unlike /tmp, /var/tmp is on a disk on most systems, which the I/O tests require.
		 */
		char *path = format_text("/var/tmp/probed-test.XXXXXX");

		assert_non_null(mkdtemp(path));
		temp_root = path;
		defer_cleanup(remove_temp_root, path);
		MUST(chmod(path, 0755));
	}
	return format_text("%s/%s", temp_root, relative);
}

const char *create_temp_dir(const char *relative)
{
	const char *path = get_temp_path(relative);

	MUST(mkdir(path, 0755));
	return path;
}

static int open_file(const char *path, int flags, mode_t mode)
{
	const int fd = open(path, flags | O_CLOEXEC, mode);

	if (fd < 0)
		fail_test("%s: %s", path, strerror(errno));
	return fd;
}

char *read_file(const char *path)
{
	const int fd = open_file(path, O_RDONLY, 0);
	char block[4096], *text;
	size_t length;
	FILE *stream = open_memstream(&text, &length);
	ssize_t read_size;

	while ((read_size = MUST(read(fd, block, sizeof(block)))) > 0)
		fwrite(block, 1, read_size, stream);
	fclose(stream);
	close(fd);
	return free_at_test_end(text);
}

void write_file(const char *path, const char *pattern, ...)
{
	const int fd = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	const char *text;
	va_list args;

	va_start(args, pattern);
	text = vformat_text(pattern, args);
	va_end(args);
	if (write(fd, text, strlen(text)) != (ssize_t)strlen(text))
		fail_test("writing %s: %s", path, strerror(errno));
	close(fd);
}

void copy_file(const char *from, const char *to)
{
	const int source = open_file(from, O_RDONLY, 0);
	const int target = open_file(to, O_WRONLY | O_CREAT | O_TRUNC, 0755);

	while (MUST(sendfile(target, source, NULL, 1 << 30)) > 0)
		continue;
	close(source);
	close(target);
}

static void close_fd(void *fd)
{
	close(*(int *)fd);
}

int defer_close(int fd)
{
	int *kept;

	MUST(fd);
	kept = allocate_zeroed(sizeof(*kept));
	*kept = fd;
	defer_cleanup(close_fd, kept);
	return fd;
}
