// SPDX-License-Identifier: BSD-2-Clause
#include "footprint.h"

#include <bpf/bpf.h>
#include <glob.h>

static glob_t list_entries(const struct process *process, const char *directory)
{
	glob_t found;

	assert_int_equal(
		glob(format_text("/proc/%d/%s/*", process->pid, directory), 0, NULL, &found), 0);
	return found;
}

static size_t count_entries(const struct process *process, const char *directory)
{
	glob_t found = list_entries(process, directory);
	const size_t count = found.gl_pathc;

	globfree(&found);
	return count;
}

struct footprint get_footprint(const struct process *process)
{
	const char *const maps = read_file(format_text("/proc/%d/maps", process->pid));

	return (struct footprint){ count_entries(process, "fd"), count_entries(process, "task"),
				   count_occurrences(maps, "anon_inode:") +
					   count_occurrences(maps, "/memfd:") };
}

bool is_footprint_within(const struct process *process, struct footprint limit)
{
	const struct footprint current = get_footprint(process);

	return current.descriptors <= limit.descriptors && current.threads <= limit.threads &&
	       current.mappings <= limit.mappings;
}

uint64_t get_anonymous_bytes(const struct process *process)
{
	return 1024 * parse_number_after(read_file(format_text("/proc/%d/status", process->pid)),
					 "RssAnon:", 0);
}

static void add_object(struct bpf_object_set *objects, const char *info, bool is_map)
{
	const char *const key = is_map ? "\nmap_id:" : "\nprog_id:";
	uint32_t id;

	if (!strstr(info, key))
		return;
	id = parse_number_after(info, key, 0);
	for (size_t i = 0; i < objects->count; i++)
		if (objects->all[i].id == id && objects->all[i].is_map == is_map)
			return;
	assert_true(objects->count < COUNT_OF(objects->all));
	objects->all[objects->count].is_map = is_map;
	objects->all[objects->count++].id = id;
}

void object_set_add_process(struct bpf_object_set *objects, const struct process *process)
{
	glob_t found = list_entries(process, "fdinfo");

	for (size_t i = 0; i < found.gl_pathc; i++) {
		/* The descriptor may have been closed since the listing. */
		const int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
		char info[1024] = "";

		if (fd < 0)
			continue;
		if (read(fd, info, sizeof(info) - 1) > 0) {
			add_object(objects, info, true);
			add_object(objects, info, false);
		}
		close(fd);
	}
	globfree(&found);
}

size_t object_set_count_alive(const struct bpf_object_set *objects)
{
	size_t alive = 0;

	for (size_t i = 0; i < objects->count; i++) {
		const uint32_t id = objects->all[i].id;
		uint32_t next = 0;

		(objects->all[i].is_map ? bpf_map_get_next_id : bpf_prog_get_next_id)(id - 1,
										      &next);
		alive += next == id;
	}
	return alive;
}

/* The sleep leaves most of a CPU for the daemon. */
static void call_until_stopped(void *context)
{
	struct steady_load *const steady = context;

	while (!steady->stop) {
		call_getppid(1000);
		steady->calls += 1000;
		sleep_for_ns(50 * US);
	}
}

struct steady_load *steady_load_start(void)
{
	struct steady_load *const steady = allocate_shared(sizeof(*steady));

	steady->work = workload_start(call_until_stopped, steady);
	return steady;
}

uint64_t steady_load_stop(struct steady_load *steady)
{
	steady->stop = true;
	assert_int_equal(process_wait(steady->work)->status, 0);
	return steady->calls;
}
