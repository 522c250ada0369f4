// SPDX-License-Identifier: BSD-2-Clause
#include "bench.h"

#include <bpf/bpf.h>
#include <glob.h>

#define MAX_DESCRIPTORS 1024
#define FDINFO_SIZE 4096

static void free_glob(void *found)
{
	globfree(found);
}

static const glob_t *list_fdinfo_files(const struct process *process)
{
	glob_t *found = allocate_zeroed(sizeof(*found));

	assert_int_equal(glob(format_text("/proc/%d/fdinfo/*", process->pid), 0, NULL, found), 0);
	defer_cleanup(free_glob, found);
	assert_true(found->gl_pathc < MAX_DESCRIPTORS);
	return found;
}

/* Returns "" if the process has already closed the descriptor. */
static char *read_fdinfo(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char *const text = allocate_zeroed(FDINFO_SIZE);

	if (fd < 0)
		return text;
	if (read(fd, text, FDINFO_SIZE - 1) < 0)
		*text = '\0';
	close(fd);
	return text;
}

bool is_duplicate(const char *const *values, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (!strcmp(values[i], values[index]))
			return true;
	return false;
}

const char *const *read_fdinfo_values(const struct process *process, const char *key)
{
	const char **values = allocate_zeroed(MAX_DESCRIPTORS * sizeof(*values));
	const glob_t *files = list_fdinfo_files(process);
	const char *prefix = format_text("\n%s:\t", key);

	for (size_t i = 0, count = 0; i < files->gl_pathc; i++) {
		char *value = strstr(read_fdinfo(files->gl_pathv[i]), prefix);

		if (!value)
			continue;
		value += strlen(prefix);
		value[strcspn(value, "\n")] = '\0';
		values[count++] = value;
	}
	return values;
}

const char *const *read_object_ids(const struct process *process, const char *key)
{
	const char *const *all = read_fdinfo_values(process, key);
	const char **distinct = allocate_zeroed(MAX_DESCRIPTORS * sizeof(*distinct));

	for (size_t i = 0, count = 0; all[i]; i++)
		if (!is_duplicate(all, i))
			distinct[count++] = all[i];
	return distinct;
}

uint64_t get_map_bytes(const struct process *process)
{
	uint64_t bytes = 0;

	for (const char *const *id = read_object_ids(process, "map_id"); *id; id++) {
		const int fd = MUST(bpf_map_get_fd_by_id(strtoul(*id, NULL, 10)));

		bytes += parse_number_after(read_file(format_text("/proc/self/fdinfo/%d", fd)),
					    "memlock:", 0);
		close(fd);
	}
	return bytes;
}

uint64_t get_program_time_ns(const char *const *program_ids)
{
	uint64_t ns = 0;

	for (const char *const *id = program_ids; *id; id++) {
		const int fd = MUST(bpf_prog_get_fd_by_id(strtoul(*id, NULL, 10)));
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		MUST(bpf_obj_get_info_by_fd(fd, &info, &size));
		ns += info.run_time_ns;
		close(fd);
	}
	return ns;
}
